{{- if or .Values.dra.enabled (.Values.cluster).enabled }}
{{- $name := include "devherd.clusterName" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "devherd.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "devherd.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "devherd.labels" . | nindent 4 }}
rules:
  {{- if .Values.dra.enabled }}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch, create, update, delete]}
  # The kubelet names a claim, and the driver reads what was allocated to it.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  # The Node owns its slices.
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  {{- end }}
  {{- if (.Values.cluster).enabled }}
  # It asks only for its own Node and that node's pods, but RBAC cannot say so.
  - {apiGroups: [""], resources: [pods, nodes], verbs: [watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # So as never to offer a disk that has one.
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [list, watch]}
  {{- if include "devherd.mayChange" . }}
  {{- if or (include "devherd.outline" . | fromJson).volumeFamilies (and .Values.existingConfigMap (include "devherd.isConfined" .)) }}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [create, delete]}
  {{- else if include "devherd.isConfined" . }}
  # To withdraw the unbound volumes of an entry with `api: volume` that has been removed.
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [delete]}
  {{- end }}
  # To replace a pod after a replug, and to clear away those that a reboot has failed.
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- if (.Values.cluster).evictions }}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  {{- end }}
  {{- if .Values.dra.enabled }}
  # To nudge a pod that waits for the driver, and to clear the leftover of a name that moved to DRA.
  - {apiGroups: [""], resources: [pods, nodes/status], verbs: [patch]}
  {{- end }}
  {{- end }}
  {{- if .Values.dra.enabled }}
  # For `devherd explain`.
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [get]}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "devherd.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "devherd.name" . }}, namespace: {{ .Release.Namespace }}}
{{- end }}
