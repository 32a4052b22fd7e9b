"""From what rules find now to what the kubelet is told, which also depends on the past.

`entries` remembers units, `clashes` chooses among devices with one name, and `limits` refuses what
would not fit. `grants` are what pods may hold, `ownership` keeps that from a second owner, `turns`
and `disk_use` withhold what a neighbour or the host has, and `catalog` brings them together. None
of them does I/O or reads a clock: times are CLOCK_MONOTONIC seconds, passed in.
"""
