"""The keeper keeps a program for each resource, and serves probes and metrics.

Allocation never depends on it.
"""
