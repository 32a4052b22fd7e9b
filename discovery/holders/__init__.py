"""Reading who holds which ID: from the kubelet, its checkpoint and the prepared claims."""
