"""What to offer: a folder for each dialect of config. `kind` has the contract, `table` the list."""
