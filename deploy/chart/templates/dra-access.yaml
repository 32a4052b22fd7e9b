{{- if .Values.dra.enabled }}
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
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch, create, update, delete]}
  # The kubelet names a claim, and the driver reads what was allocated to it.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  # The Node owns its slices.
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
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
{{- if .Values.dra.admissionPolicy }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "devherd.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [resourceslices]
  matchConditions:
    - name: is-devherd
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "devherd.name" . }}"
  variables:
    - name: ownNodes
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
    # A slice's node cannot change, so either version of it will do.
    - name: slice
      expression: 'request.operation == "DELETE" ? oldObject : object'
  validations:
    - expression: has(variables.slice.spec.nodeName) && variables.slice.spec.nodeName in variables.ownNodes
      message: devherd may change only the ResourceSlices of the node that its pod runs on
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "devherd.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
