"""`make soak`: seeded random faults against the real tree, with real udevd and loop partitions.

`world` is the node and what its kubelet should believe, `faults` what can happen to it, `plan` the
order, `episode` one fault from start to proof, `census` the leaks and `results` the table.
"""
