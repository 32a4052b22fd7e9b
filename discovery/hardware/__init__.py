"""What exists on this node, and the one model of it.

`devices` are readings. `identity` says what piece of hardware a reading is of, `footprints` say
what a unit reaches and when two overlap, and `host_use` puts the host's own disks in those terms.
"""
