"""One file per `r3net` command, each with a function `run(arguments)`."""
