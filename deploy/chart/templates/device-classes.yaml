{{- if and .Values.dra.enabled .Values.dra.deviceClasses }}
{{- $outline := include "devherd.outline" . | fromJson }}
{{- $served := "v1" }}
{{- range list "v1beta1" "v1beta2" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "resource.k8s.io/%s/DeviceClass" .) }}{{ $served = . }}{{ end }}
{{- end }}
{{- range $family := $outline.draFamilies }}
{{- $parts := replace "*" "any" $family | splitList "/" }}
{{- $text := ternary $family (printf "%s-%s" (trunc 55 $family) (sha256sum $family | trunc 8)) (le (len $family) 64) }}
---
apiVersion: resource.k8s.io/{{ $.Values.dra.apiVersion | default $served }}
kind: DeviceClass
metadata:
  name: {{ include "devherd.dnsName" (dict "text" (printf "%s.%s" (last $parts) (first $parts)) "limit" 253) | quote }}
  labels:
    {{- include "devherd.labels" $ | nindent 4 }}
spec:
  selectors:
    - cel:
        expression: {{ printf "device.driver == %q && device.attributes[%q].family == %q" $outline.driver $outline.driver $text | squote }}
{{- end }}
{{- end }}
