{{- if not .Values.existingConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "devherd.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "devherd.labels" . | nindent 4 }}
{{ dict "data" (dict "config.yaml" (include "devherd.configText" .)) | toYaml }}
{{- end }}
