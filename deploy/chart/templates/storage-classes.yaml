{{- /* An upgrade with --reuse-values may have no `volumes`. */}}
{{- if ne (toString (.Values.volumes).storageClasses) "false" }}
{{- range $family := (include "devherd.outline" . | fromJson).volumeFamilies }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ include "devherd.className" $family | quote }}
  labels:
    {{- include "devherd.labels" $ | nindent 4 }}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Retain
{{- end }}
{{- end }}
