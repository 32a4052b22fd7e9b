{{/* Admission policies, and tokens that name their node, came with Kubernetes 1.30. */}}
{{- define "devherd.isConfined" -}}
{{- if and (.Values.cluster).enabled (.Values.cluster).admissionPolicy (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}true{{ end }}
{{- end }}

{{/* The rights that reach other nodes come with their policies, or when those are declined. */}}
{{- define "devherd.mayChange" -}}
{{- if or (include "devherd.isConfined" .) (not (.Values.cluster).admissionPolicy) }}true{{ end }}
{{- end }}

{{/*
A policy for our account alone, and its binding. It takes the `root` context, a `suffix` for the
name, one resource `rule`, and `checks` of an expression and a message each. `variables.ownNodes`
holds the node that the token was made for. With `each`, the checks are made once for each Node, or
each Pod of the request's namespace, as `params`.
*/}}
{{- define "devherd.policy" }}
{{- $name := printf "%s%s" (include "devherd.clusterName" .root) .suffix }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "devherd.labels" .root | nindent 4 }}
spec:
  failurePolicy: Fail
  {{- with .each }}
  paramKind: {apiVersion: v1, kind: {{ . }}}
  {{- end }}
  matchConstraints:
    resourceRules:
      - {apiVersions: ["*"], {{ .rule }}}
  matchConditions:
    - name: is-devherd
      expression: request.userInfo.username == "system:serviceaccount:{{ .root.Release.Namespace }}:{{ include "devherd.name" .root }}"
  variables:
    - name: ownNodes
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
    # The node of a slice, a volume or a bound pod cannot change, so either version will do.
    - name: subject
      expression: 'request.operation == "CREATE" ? object : oldObject'
  validations:
    {{- range .checks }}
    - expression: |-
        {{- trim (first .) | nindent 8 }}
      message: {{ last . }}
      reason: Forbidden
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "devherd.labels" .root | nindent 4 }}
spec:
  policyName: {{ $name }}
  {{- if .each }}
  paramRef: {selector: {}, parameterNotFoundAction: Deny}
  {{- end }}
  validationActions: [Deny]
{{- end }}
