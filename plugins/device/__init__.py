"""The device plugin. It serves one resource and knows nothing of its kind.

`offer` and `starts` decide the answers, `service` gives them over gRPC, `directory` watches the
kubelet's plugin directory, and `registration` keeps the kubelet connected: it waits for `kubelet`,
runs one `cycle` after another, and `rivals` tells when another plugin has displaced us. `plugin`
puts these together for one resource, and `host` is the process.
"""
