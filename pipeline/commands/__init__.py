"""One file per `r3net` command, with a function `run(arguments)`. A command may have a helper beside it."""
