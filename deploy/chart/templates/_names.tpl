{{- define "devherd.name" -}}
{{- if .Values.fullnameOverride }}{{ .Values.fullnameOverride }}
{{- else if contains "devherd" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-devherd{{ end }}
{{- end }}

{{/* For objects that have no namespace. No namespace has a dot, so no two releases meet. */}}
{{- define "devherd.clusterName" -}}
{{ include "devherd.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "devherd.selector" -}}
app.kubernetes.io/name: devherd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "devherd.labels" -}}
{{ include "devherd.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- with include "devherd.commonLabels" . }}{{ nindent 0 . }}{{ end }}
{{- end }}

{{/* Takes the root context, and the labels of one object, which win over the common ones. */}}
{{- define "devherd.labelsWith" -}}
{{ mergeOverwrite (include "devherd.labels" (first .) | fromYaml) (last . | default dict) | toYaml }}
{{- end }}

{{/* They may not replace the selector's, or the DaemonSet would lose its pods. */}}
{{- define "devherd.commonLabels" -}}
{{- with omit (.Values.commonLabels | default dict) "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/version" }}
{{- toYaml . }}
{{- end }}
{{- end }}

{{- define "devherd.image" -}}
{{- with .Values.image }}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* Below the NodePorts and the kernel's own range. */}}
{{- define "devherd.port" -}}
{{- $byName := add 20000 (mod (include "devherd.clusterName" . | adler32sum | int64) 10000) }}
{{- .Values.http.port | int | default $byName }}
{{- end }}

{{/* The same as class_name in chassis/names.py. */}}
{{- define "devherd.className" -}}
{{- $parts := replace "*" "any" . | splitList "/" }}
{{- include "devherd.dnsName" (dict "text" (printf "%s.%s" (last $parts) (first $parts)) "limit" 253) }}
{{- end }}

{{/* The same as dns_name in chassis/names.py. */}}
{{- define "devherd.dnsName" -}}
{{- $label := "[a-z0-9]([a-z0-9-]*[a-z0-9])?" }}
{{- if and (le (len .text) .limit) (regexMatch (printf "^%s(\\.%s)*$" $label $label) .text) }}
{{- .text }}
{{- else }}
{{- regexReplaceAll "[^a-z0-9]+" (lower .text) "-" | trunc (sub .limit 9 | int) | trimAll "-" }}-{{ sha256sum .text | trunc 8 }}
{{- end }}
{{- end }}
