# k0s. Untested. It moves the kubelet's root, which the plugin directory does not follow.
kubelet:
  root: /var/lib/k0s/kubelet
  pluginDirectory: /var/lib/kubelet/device-plugins
