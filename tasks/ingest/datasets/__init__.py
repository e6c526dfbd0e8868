"""One file per dataset, each with a function `read(folder) -> list[Pair]`."""
