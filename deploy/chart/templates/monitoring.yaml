{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "devherd.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "devherd.labelsWith" (list . .Values.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "devherd.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - interval: {{ .Values.podMonitor.interval }}
      # So that a unit's `namespace` and `pod` are its holder's, and not devherd's own.
      honorLabels: true
      relabelings:
        # By number, as a pod with DRA declares no port. An IPv6 address needs brackets.
        - {sourceLabels: [__meta_kubernetes_pod_ip], regex: "([^:]+)", targetLabel: __address__, replacement: "$1:{{ include "devherd.port" . }}"}
        - {sourceLabels: [__meta_kubernetes_pod_ip], regex: "(.*:.*)", targetLabel: __address__, replacement: "[$1]:{{ include "devherd.port" . }}"}
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
{{- end }}
{{- if .Values.alertRules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "devherd.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "devherd.labelsWith" (list . .Values.alertRules.labels) | nindent 4 }}
spec: {{- .Files.Get "alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if (.Values.dashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "devherd.name" . }}-dashboard
  namespace: {{ .Values.dashboard.namespace | default .Release.Namespace }}
  labels:
    {{- include "devherd.labelsWith" (list . (.Values.dashboard.labels | default (dict "grafana_dashboard" "1"))) | nindent 4 }}
data:
  devherd.json: {{ .Files.Get "dashboard.json" | toJson }}
{{- end }}
