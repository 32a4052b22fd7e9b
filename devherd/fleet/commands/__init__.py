"""One module for each command, with `main(kubectl, arguments)` returning the exit code."""
