"""The benchmark: `make bench`. docs/performance.md has the method.

`node` is the rig, `subjects` are what can run on it, `timings` and `costs` measure any of them,
and `stresses` grow one thing at a time under devherd.
"""
