"""The state directory: files that outlast a restart and an upgrade."""
