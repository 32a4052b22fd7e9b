"""Random histories of a node, judged by an oracle that knows the hardware and not devherd.

`hardware` and `configs` generate the inputs, `sysfs` shows the hardware as the kernel and udevd
would, `harness` runs devherd on it, `history` plays the kubelet and the operator, and `oracle`
judges. Only `harness` imports the product.
"""
