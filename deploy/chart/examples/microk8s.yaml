# MicroK8s. Untested. pluginDirectory is whichever folder holds kubelet.sock and
# kubelet_internal_checkpoint on your release.
kubelet:
  root: /var/snap/microk8s/common/var/lib/kubelet
  pluginDirectory: /var/snap/microk8s/common/var/lib/kubelet/device-plugins
