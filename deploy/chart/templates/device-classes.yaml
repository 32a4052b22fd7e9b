{{- if and .Values.dra.enabled .Values.dra.deviceClasses }}
{{- $outline := include "devherd.outline" . | fromJson }}
{{- $served := "v1" }}
{{- range list "v1beta1" "v1beta2" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "resource.k8s.io/%s/DeviceClass" .) }}{{ $served = . }}{{ end }}
{{- end }}
{{- range $title := $outline.draTitles }}
{{- $parts := replace "{}" "any" $title | splitList "/" }}
{{- $text := ternary $title (printf "%s-%s" (trunc 55 $title) (sha256sum $title | trunc 8)) (le (len $title) 64) }}
{{- $test := printf " == %q" $text }}
{{- if contains "{}" $title }}
{{- $test = printf ".matches(\"^%s$\")" ($title | replace "." "[.]" | replace "{}" ".+") }}
{{- end }}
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
        expression: {{ printf "device.driver == %q && device.attributes[%q].resource%s" $outline.driver $outline.driver $test | squote }}
{{- end }}
{{- end }}
