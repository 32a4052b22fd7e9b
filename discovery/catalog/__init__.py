"""From what rules find now to what the kubelet is told, which also depends on the past.

`entries` remembers units, `clashes` chooses among rivals for a name, `limits` refuses what would
not fit, `ownership` keeps held hardware from a second owner, and `catalog` brings them together.
None of them does I/O or reads a clock: times are CLOCK_MONOTONIC seconds, passed in.
"""
