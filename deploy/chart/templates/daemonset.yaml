{{- $outline := include "devherd.outline" . | fromJson }}
{{- $running := lookup "apps/v1" "DaemonSet" .Release.Namespace (include "devherd.name" .) }}
{{- $hadPlugins := eq (dig "metadata" "annotations" "devherd/device-plugins" "" $running) "true" }}
{{- $dra := .Values.dra.enabled }}
{{- /* An upgrade with --reuse-values may have no `cluster`. */}}
{{- $usesCluster := (.Values.cluster).enabled | default false }}
{{- $hasAccount := or $dra $usesCluster }}
{{- /* A bound volume outlasts its entry, so an upgrade keeps what the last revision had. */}}
{{- $hadVolumes := eq (dig "metadata" "annotations" "devherd/volume-links" "" $running) "true" }}
{{- $hasVolumes := and $usesCluster (or $outline.volumeFamilies .Values.existingConfigMap $hadVolumes) | empty | not }}
{{- $port := include "devherd.port" . }}
{{- $isOpen := or .Values.http.listenOnAllAddresses .Values.podMonitor.enabled }}
{{- $features := and (.Values.nodeFeatureDiscovery).enabled (.Values.nodeFeatureDiscovery.directory | default "/etc/kubernetes/node-feature-discovery/features.d") }}
{{- $root := clean .Values.kubelet.root }}
{{- $gpuLibrary := and .Values.gpus.enabled .Values.gpus.libraryDirectory }}
{{- $gpuRuntime := and .Values.gpus.enabled (not $gpuLibrary) }}
{{- $mig := and $gpuRuntime (or .Values.gpus.monitorMig $outline.usesMig) }}
{{- $mps := and .Values.gpus.enabled (.Values.gpus.mpsDirectory | default $outline.mpsDirectory) }}
{{- $cdiSpecs := and .Values.gpus.enabled (.Values.gpus.cdiSpecDirectory | default (ternary "/etc/cdi" "" $outline.listsThroughCdi)) }}
{{- $gkeFolder := and .Values.gpus.enabled (isAbs $outline.gkeFile) (dir $outline.gkeFile) }}
{{- range append (.Values.extraVolumeMounts | default list) (dict "mountPath" "/etc/devherd") }}
  {{- if hasPrefix (printf "%s/" (clean .mountPath)) (printf "%s/" $outline.gkeFile) }}{{ $gkeFolder = "" }}{{ end }}
{{- end }}
{{- $mpsMemory := and $mps (not $outline.isGke) -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "devherd.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "devherd.labels" . | nindent 4 }}
  annotations:
    # Tells the next upgrade whether it may overlap with these pods.
    devherd/device-plugins: {{ quote $outline.hasPlugins }}
    {{- if $hasVolumes }}
    # Tells it that these pods may have volumes, whatever the config says by then.
    devherd/volume-links: "true"
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "devherd.selector" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      {{- if and (not $outline.hasPlugins) (not $hadPlugins) (semverCompare ">=1.33.0-0" .Capabilities.KubeVersion.Version) }}
      # Two DRA drivers can overlap, so the old pod stays until the new one is ready.
      maxSurge: {{ .Values.maxUnavailable }}
      maxUnavailable: 0
      {{- else }}
      # When the older of two device plugins leaves, the kubelet drops the newer too.
      maxSurge: 0
      maxUnavailable: {{ .Values.maxUnavailable }}
      {{- end }}
  template:
    metadata:
      labels:
        {{- include "devherd.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      {{- with merge (dict) (.Values.podAnnotations | default dict) (ternary (dict "kubectl.kubernetes.io/default-container" "devherd") (dict) $hasVolumes) }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      # udevd's events reach only its own network namespace, and the node's interfaces are there.
      hostNetwork: true
      automountServiceAccountToken: {{ $hasAccount }}
      # If it were left out, the API server would keep an earlier revision's.
      serviceAccountName: {{ if $hasAccount }}{{ include "devherd.name" . }}{{ else }}default{{ end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- if and $gpuRuntime .Values.gpus.runtimeClassName }}
      runtimeClassName: {{ .Values.gpus.runtimeClassName }}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "affinity" "tolerations" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: devherd
          image: {{ include "devherd.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            - {name: DEVHERD_LISTEN, value: "{{ if not $isOpen }}127.0.0.1{{ end }}:{{ $port }}"}
            - {name: DEVHERD_KUBELET_ROOT, value: {{ quote $root }}}
            - {name: DEVHERD_PLUGIN_DIRECTORY, value: /var/lib/kubelet/device-plugins}
            {{- with .Values.isolation }}
            - {name: DEVHERD_ISOLATION, value: {{ . }}}
            {{- end }}
            {{- with .Values.logLevel }}
            - {name: DEVHERD_LOG_LEVEL, value: {{ . }}}
            {{- end }}
            {{- if $hasAccount }}
            - {name: DEVHERD_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: DEVHERD_CLUSTER, value: {{ quote $usesCluster }}}
            - {name: DEVHERD_INSTANCE, value: "{{ .Release.Namespace }}/{{ .Release.Name }}"}
            {{- end }}
            {{- if $features }}
            - {name: DEVHERD_FEATURES_FILE, value: "/run/features.d/{{ include "devherd.clusterName" . }}"}
            {{- end }}
            {{- if $gpuRuntime }}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: {{ if $mps }}"compute,utility"{{ else }}utility{{ end }}}
            {{- if $mig }}
            - {name: NVIDIA_MIG_MONITOR_DEVICES, value: all}
            {{- end }}
            {{- else if $gpuLibrary }}
            - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
            {{- end }}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- if not $dra }}
          ports:
            - {name: http, containerPort: {{ $port }}}
          {{- else }}
          # While two pods overlap, the old one has the port and would answer for the new one. So
          # no port is declared, which would keep the new one off the node, and this asks it directly.
          startupProbe:
            exec: {command: [devherd, status, --started]}
            initialDelaySeconds: 2
            periodSeconds: 3
            timeoutSeconds: 20
            failureThreshold: 200
          {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: {{ $port }}{{ if not $isOpen }}, host: 127.0.0.1{{ end }}}
            initialDelaySeconds: 30
            periodSeconds: 10
            timeoutSeconds: 6
          readinessProbe:
            httpGet: {path: /readyz, port: {{ $port }}{{ if not $isOpen }}, host: 127.0.0.1{{ end }}}
            periodSeconds: 5
            timeoutSeconds: 5
          # Its usual place is in /dev, which is the host's.
          terminationMessagePath: /run/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- if $gpuLibrary }}
            {{- set (omit .Values.securityContext "allowPrivilegeEscalation") "privileged" true | toYaml | nindent 12 }}
            {{- else if $mig }}
            {{- $security := omit .Values.securityContext "allowPrivilegeEscalation" }}
            {{- $added := append (dig "capabilities" "add" list $security) "SYS_ADMIN" | uniq }}
            {{- set $security "capabilities" (merge (dict "add" $added) ($security.capabilities | default dict)) | toYaml | nindent 12 }}
            {{- else }}
            {{- toYaml .Values.securityContext | nindent 12 }}
            {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/devherd, readOnly: true}
            - {name: runtime, mountPath: /run/devherd}
            - {name: state, mountPath: /var/lib/devherd}
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: pod-resources, mountPath: "{{ $root }}/pod-resources", readOnly: true}
            - {name: dev, mountPath: /dev, readOnly: true}
            {{- if $hasVolumes }}
            - {name: disk-links, mountPath: /dev/disk}
            {{- end }}
            {{- if $usesCluster }}
            - {name: volume-links, mountPath: /dev/disk/devherd}
            {{- end }}
            - {name: udev, mountPath: /run/udev, readOnly: true}
            - {name: init, mountPath: /host/proc/1, readOnly: true}
            - {name: container-logs, mountPath: /var/log/containers, readOnly: true}
            - {name: cdi, mountPath: /var/run/cdi}
            - {name: device-info, mountPath: /var/run/k8s.cni.cncf.io/devinfo/dp}
            {{- if $dra }}
            - {name: plugins-registry, mountPath: "{{ $root }}/plugins_registry"}
            {{- end }}
            {{- if $features }}
            - {name: features, mountPath: /run/features.d}
            {{- end }}
            {{- if $gpuLibrary }}
            - {name: nvidia, mountPath: /usr/local/nvidia/lib64, readOnly: true}
            {{- end }}
            {{- if $gkeFolder }}
            - {name: gke-config, mountPath: {{ quote $gkeFolder }}, readOnly: true}
            {{- end }}
            {{- if $cdiSpecs }}
            - {name: static-cdi, mountPath: /etc/cdi, readOnly: true}
            {{- end }}
            {{- if $mps }}
            - {name: mps, mountPath: {{ quote $mps }}}
            {{- if $mpsMemory }}
            - {name: mps-memory, mountPath: /dev/shm, mountPropagation: HostToContainer}
            {{- end }}
            {{- if $gpuLibrary }}
            - {name: nvidia-programs, mountPath: /usr/local/nvidia/bin, readOnly: true}
            {{- end }}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
        {{- if $hasVolumes }}
        # Removes the volumes' links if devherd is killed, as nothing would keep them on their disks.
        # devherd shares the folder's lock while it runs.
        - name: link-sweeper
          image: {{ include "devherd.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - sh
            - -c
            - |
              trap 'exit 0' TERM
              while :; do
                flock /links find /links -type l -delete & wait
                sleep 2 & wait
              done
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            {{- with .Values.resources.limits }}
            # So that the pod keeps its QoS class.
            limits: {memory: 32Mi{{ if .cpu }}, cpu: 10m{{ end }}}
            {{- end }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: volume-links, mountPath: /links}
        {{- end }}
      volumes:
        # As a folder, which the kubelet updates in place. devherd reloads it.
        - name: config
          {{- if .Values.existingConfigMap }}
          configMap:
            name: {{ quote .Values.existingConfigMap }}
            items: [{key: {{ include "devherd.configKey" . | quote }}, path: config.yaml}]
          {{- else }}
          configMap: {name: {{ include "devherd.name" . }}}
          {{- end }}
        # Its processes' sockets, reports and recent logs.
        - name: runtime
          emptyDir: {medium: Memory}
        # Departed devices, held hardware and prepared claims must outlast the pod.
        - name: state
          hostPath: {path: "{{ clean .Values.stateRoot }}/{{ .Release.Namespace }}_{{ .Release.Name }}", type: DirectoryOrCreate}
        # To register, and to read the answers that the kubelet will replay.
        - name: device-plugins
          hostPath: {path: {{ quote .Values.kubelet.pluginDirectory }}, type: Directory}
        # To learn which pod holds which device, and what the kubelet believes.
        - name: pod-resources
          hostPath: {path: "{{ $root }}/pod-resources", type: Directory}
        # To see nodes and links come and go. The pod may not open them.
        - name: dev
          hostPath: {path: /dev, type: Directory}
        {{- if $hasVolumes }}
        # To keep a copy of a disk from a volume whose path is one of udevd's links.
        - name: disk-links
          hostPath: {path: /dev/disk, type: DirectoryOrCreate}
        {{- end }}
        {{- if $usesCluster }}
        # The paths of its PersistentVolumes. A bound one outlasts its entry in the config.
        - name: volume-links
          hostPath: {path: /dev/disk/devherd, type: DirectoryOrCreate}
        {{- end }}
        # Labels, serials and links. Without it udevd's events do not arrive either.
        - name: udev
          hostPath: {path: /run/udev, type: DirectoryOrCreate}
        # The host's mount table, so as never to offer a disk that the host is using.
        - name: init
          hostPath: {path: /proc/1, type: Directory}
        # Links whose times tell when containers restarted. The logs that they lead to are not mounted.
        - name: container-logs
          hostPath: {path: /var/log/containers, type: DirectoryOrCreate}
        # Where the runtime reads what containers get through CDI.
        - name: cdi
          hostPath: {path: {{ quote .Values.dra.cdiDirectory }}, type: DirectoryOrCreate}
        # Where Multus reads about the network devices that pods get.
        - name: device-info
          hostPath: {path: /var/run/k8s.cni.cncf.io/devinfo/dp, type: DirectoryOrCreate}
        {{- if $dra }}
        # Where the kubelet finds the DRA driver.
        - name: plugins-registry
          hostPath: {path: "{{ $root }}/plugins_registry", type: Directory}
        {{- end }}
        {{- if $features }}
        # Where node-feature-discovery reads labels from.
        - name: features
          hostPath: {path: {{ quote $features }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $gpuLibrary }}
        - name: nvidia
          hostPath: {path: {{ quote $gpuLibrary }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $gkeFolder }}
        # GKE writes its file on the nodes of some pools only.
        - name: gke-config
          hostPath: {path: {{ quote $gkeFolder }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $cdiSpecs }}
        # To see whether a spec has each GPU's CDI name.
        - name: static-cdi
          hostPath: {path: {{ quote $cdiSpecs }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $mps }}
        # To ask the MPS control daemon whether it is there.
        - name: mps
          hostPath: {path: {{ quote $mps }}, type: DirectoryOrCreate}
        {{- if $mpsMemory }}
        - name: mps-memory
          hostPath: {path: "{{ clean $mps }}/shm", type: DirectoryOrCreate}
        {{- end }}
        {{- if $gpuLibrary }}
        - name: nvidia-programs
          hostPath: {path: "{{ clean $gpuLibrary | dir }}/bin", type: DirectoryOrCreate}
        {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
