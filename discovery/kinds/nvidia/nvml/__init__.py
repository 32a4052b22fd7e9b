"""The helper process that talks to NVIDIA's driver, since any call to it can hang in the kernel.

`library` and its parts `mig`, `signs` and `topology` import nvidia-ml-py, for `helper` and `probe`.
Discovery learns what they saw through `following`.
"""
