"""CDI specs, for both APIs. The runtime reads them at every container start, so they follow their
devices: `edits` says what a spec holds now, and `files` writes it."""
