# k3s. Untested. Its kubelet uses the usual paths, unless you gave it a root-dir.
# For DRA, see that its containerd has CDI on.
kubelet:
  root: /var/lib/kubelet
  pluginDirectory: /var/lib/kubelet/device-plugins
