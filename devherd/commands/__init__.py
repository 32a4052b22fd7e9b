"""One module for each command, with `main(settings, arguments)` returning the exit code."""
