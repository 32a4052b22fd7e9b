"""Discovery alone reads the config, the hardware and the kubelet's list of holders.

    sources -> inventory -> rules -> catalog -> publishing

`sources` do the I/O, `main` turns the loop, and the steps between are plain logic.
"""
