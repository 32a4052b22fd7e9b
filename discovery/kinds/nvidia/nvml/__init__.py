"""The helper process that talks to NVIDIA's driver, since any call to it can hang in the kernel.

`library` is the only module that imports nvidia-ml-py, and only `helper` and `probe` import it.
Discovery learns what they saw through `following`.
"""
