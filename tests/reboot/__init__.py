"""Which pods survive a reboot of their node. Run it with `make reboot-race`."""
