{{- if and .Values.dra.enabled .Values.dra.deviceClasses }}
{{- $outline := include "devherd.outline" . | fromJson }}
{{- $served := "v1" }}
{{- range list "v1beta1" "v1beta2" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "resource.k8s.io/%s/DeviceClass" .) }}{{ $served = . }}{{ end }}
{{- end }}
{{- $version := .Values.dra.apiVersion | default $served }}
{{- range $family := concat $outline.draFamilies $outline.extendedResources | uniq }}
{{- $isExtended := and (eq $version "v1") (not (contains "*" $family)) }}
{{- $attribute := ternary "family" "resource" (has $family $outline.draFamilies) }}
{{- $text := ternary $family (printf "%s-%s" (trunc 55 $family) (sha256sum $family | trunc 8)) (le (len $family) 64) }}
---
apiVersion: resource.k8s.io/{{ $version }}
kind: DeviceClass
metadata:
  name: {{ include "devherd.className" $family | quote }}
  labels:
    {{- include "devherd.labels" $ | nindent 4 }}
  {{- if $isExtended }}
  annotations:
    # With its gate off, the API server drops extendedResourceName. `devherd explain` compares them.
    devherd/extended-resource-name: {{ quote $family }}
  {{- end }}
spec:
  {{- if $isExtended }}
  extendedResourceName: {{ quote $family }}
  {{- end }}
  selectors:
    - cel:
        expression: {{ printf "device.driver == %q && device.attributes[%q].%s == %q" $outline.driver $outline.driver $attribute $text | squote }}
{{- end }}
{{- end }}
