"""The DRA driver. Like the device plugin, it knows nothing of a resource's kind.

`feed` follows the bus, and `devices` names and describes what it brings. Toward the API server,
`slices` publishes them through `api`, and `damping` keeps a flapping one out. Toward the kubelet,
`registration` keeps two sockets up, on which `service` gives the answers of `preparing` and
`health`. Prepared claims come from `allocation` and are in `claim_store`; `edits` and `metadata`
say what their containers get, and `cdi_files` keeps that true. `driver` puts these together for
one name, and `host` is the process.
"""

API_GROUP = "resource.k8s.io"
API_VERSIONS = ("v1", "v1beta2", "v1beta1")  # best first
# On a DeviceClass. With its gate off, the API server drops extendedResourceName and says nothing.
EXTENDED_NAME_ANNOTATION = "devherd/extended-resource-name"
