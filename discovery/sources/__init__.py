"""Where discovery learns things: udev, the file system and the kubelet."""
