"""Why a pod is Pending or has no device, from what the cluster and the nodes have said. No I/O."""
