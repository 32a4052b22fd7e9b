# boot.sh appends the settings that depend on the Kubernetes version.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs

# Nothing outside the cluster's network namespace can connect.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}

# By default a change of devices takes up to 10 s to reach the node's allocatable resources.
nodeStatusUpdateFrequency: 1s

# Neither change the machine nor depend on its state.
failSwapOn: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volumeplugins
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
