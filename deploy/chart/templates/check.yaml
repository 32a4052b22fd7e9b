{{- if and .Values.checkConfig (include "devherd.configText" .) }}
# If it fails, Helm changes nothing, and the Job stays for `kubectl logs`.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "devherd.name" . | trunc 57 | trimSuffix "-" }}-check
  namespace: {{ .Release.Namespace }}
  {{- with include "devherd.commonLabels" . }}
  labels: {{- nindent 4 . }}
  {{- end }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      {{- with include "devherd.commonLabels" . }}
      labels: {{- nindent 8 . }}
      {{- end }}
      annotations:
        # The ConfigMap still has the old config. In a variable, $(NAME) would be expanded.
        config: {{ include "devherd.configText" . | toJson }}
    spec:
      restartPolicy: Never
      # The pod network may itself be waiting for these devices.
      hostNetwork: true
      automountServiceAccountToken: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      nodeSelector: {kubernetes.io/os: linux}
      {{- $labels := list }}
      {{- range $key, $value := .Values.nodeSelector }}
      {{- $labels = append $labels (dict "key" $key "operator" "In" "values" (list $value)) }}
      {{- end }}
      {{- $terms := dig "nodeAffinity" "requiredDuringSchedulingIgnoredDuringExecution" "nodeSelectorTerms" (list dict) (.Values.affinity | default dict) }}
      # It only prefers the release's nodes, since there may be none yet.
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range $terms }}
            - weight: 100
              preference: {{ merge (dict "matchExpressions" (concat $labels (.matchExpressions | default list))) . | toJson }}
            {{- end }}
      # On a node that has died it would wait for ever, and Helm with it.
      tolerations:
        # This matches no taint, but keeps Kubernetes from adding one that does.
        - {key: node.kubernetes.io/unreachable, value: never, effect: NoExecute}
        {{- range .Values.tolerations }}
        {{- if or .key (ne (.effect | default "NoExecute") "NoExecute") }}
        - {{ toJson . }}
        {{- else if not .effect }}
        - {operator: Exists, effect: NoSchedule}
        {{- end }}
        {{- end }}
      containers:
        - name: check
          image: {{ include "devherd.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [check]
          {{- with .Values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 20m, memory: 64Mi}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/devherd, readOnly: true}
            - {name: runtime, mountPath: /run/devherd}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          downwardAPI:
            items:
              - {path: config.yaml, fieldRef: {fieldPath: "metadata.annotations['config']"}}
        - name: runtime
          emptyDir: {medium: Memory}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
