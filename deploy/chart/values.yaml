# Give devherd's config in one of these three ways. A change is reloaded, and restarts no pod.
# Without one, devherd offers nothing, and `devherd devices` helps you to write it.
# As values. Quote IDs such as "0403": Helm would read a number.
config: {}
# As it stands, comments and all: --set-file configText=config.yaml
configText: ""
# In a ConfigMap of your own, in the release's namespace. The chart makes classes only for what is
# in it when Helm installs or upgrades.
existingConfigMap: ""
existingConfigMapKey: config.yaml

# In place of the name that comes from the release's.
fullnameOverride: ""
# For every object.
commonLabels: {}

# Run `devherd check` in a Job before each install and upgrade, so that no node gets a bad config.
checkConfig: true

# No image is published: see docs/install.md for how to build and push one.
image:
  repository: localhost/devherd
  tag: ""  # the chart's appVersion
  digest: ""  # sha256:..., in place of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# These override the config's, and restart the pods. Empty leaves them to the config.
isolation: ""  # resource or shared
logLevel: ""

# For probes and metrics, on the node's own network.
http:
  # 0 picks one from 20000 to 29999 by the release's name, so that two releases do not collide.
  port: 0
  # False keeps it to the node's loopback. A PodMonitor turns it on.
  listenOnAllAddresses: false

kubelet:
  root: /var/lib/kubelet  # its --root-dir
  # The kubelet keeps this here even when its root has been moved.
  pluginDirectory: /var/lib/kubelet/device-plugins

# On the host. Each release has a folder of its own in it, which outlasts the release.
stateRoot: /var/lib/devherd

# Sends Events, and deletes pods with a controller that a replug or a reboot has left without their
# device. Keeps PersistentVolumes' disks from pods, and makes the volumes of `api: volume`. It adds a
# service account token and RBAC.
cluster:
  enabled: true
  # Keeps each pod's changes to its own node, which RBAC cannot express. It needs Kubernetes 1.30:
  # on an older cluster, devherd gets the right to delete pods only if this is false.
  admissionPolicy: true
  # The right that `evictAfter` in the config needs.
  evictions: false

volumes:
  # For the entries with `api: volume`. The same as `devherd storage-classes` prints.
  storageClasses: true

# Needed for `api: dra`. It adds RBAC and a mount.
dra:
  enabled: false
  cdiDirectory: /var/run/cdi  # also for `cdi: true`
  # Lets each pod write only its own node's ResourceSlices, which RBAC cannot express.
  admissionPolicy: true
  # The same as `devherd device-classes` prints.
  deviceClasses: true
  # Of resource.k8s.io, for the classes. Empty takes the newest that the cluster serves.
  apiVersion: ""

# Gives the pod NVIDIA's library, for a config with `gpus`. Untested on a real GPU. The pod cannot
# start on a node without the runtime: give GPU nodes a release of their own, with a nodeSelector.
gpus:
  enabled: false
  # Through NVIDIA's container runtime. Empty if that is the node's default.
  runtimeClassName: nvidia
  # Or from this folder on the host, such as /home/kubernetes/bin/nvidia/lib64 on GKE. Nothing
  # then grants the pod the GPUs' nodes, so it runs privileged.
  libraryDirectory: ""
  # The chart sets these three by itself if the config has `mig`, `mps` or a CDI `listAs`. Set them if
  # only NVIDIA's or GKE's own file says so. The first adds SYS_ADMIN, without which NVML hides MIG devices.
  monitorMig: false
  # The MPS daemon's folder on the host: /run/nvidia/mps for NVIDIA's, /tmp/nvidia-mps for GKE's.
  mpsDirectory: ""
  # The host's folder of lasting CDI specs, which is usually /etc/cdi.
  cdiSpecDirectory: ""

# These two need the Prometheus operator.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
alertRules:
  enabled: false
  labels: {}

# A ConfigMap with dashboard.json, for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
  namespace: ""  # the release's

# Has node-feature-discovery label each Node with what is present.
nodeFeatureDiscovery:
  enabled: false
  directory: /etc/kubernetes/node-feature-discovery/features.d

# Enough for eight resources; `devherd check` prints the memory for yours. A plugin that waits for
# the CPU registers late after a kubelet restart, and pods fail for that. So there is no CPU limit,
# and the request is far above what devherd uses at rest.
resources:
  requests: {cpu: 250m, memory: 251Mi}

priorityClassName: system-node-critical
# Device pods may run on any node, whatever its taints. The check's Job tolerates a NoExecute taint
# only if it is named here.
tolerations:
  - operator: Exists
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
maxUnavailable: 1
podAnnotations: {}
podLabels: {}

# The container's. It runs as root because the kubelet's sockets are root's.
securityContext:
  runAsUser: 0
  privileged: false
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}

# For paths outside /dev that the config names. Mount each at the path that it has on the host.
extraVolumes: []
extraVolumeMounts: []
extraEnv: []
