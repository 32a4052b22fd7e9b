"""The kubelet's APIs and our bus messages. `make protos` regenerates the stubs."""
