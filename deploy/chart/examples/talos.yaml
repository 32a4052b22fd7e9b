# Talos. Untested. It enforces Pod Security, so install in kube-system, or first:
#   kubectl label namespace NAMESPACE pod-security.kubernetes.io/enforce=privileged
# For DRA, dra.cdiDirectory must be among its containerd's cdi_spec_dirs.
kubelet:
  root: /var/lib/kubelet
  pluginDirectory: /var/lib/kubelet/device-plugins
dra:
  cdiDirectory: /run/cdi
