"""The kubelet's sockets and files, as both discovery and the plugins read them."""
