{{/* Mistakes in the values that the schema could only call invalid. Each message says what to do. */}}
{{- define "devherd.refuseMistakes" -}}
{{- $asFile := "give devherd's config with --set-file configText=FILE" }}
{{- $found := ternary (list "resources") list (kindIs "slice" .Values.resources) }}
{{- range $key := .Files.Lines "config-keys.txt" | compact }}
  {{- $section := ternary ($.Values.gpus | default dict) $.Values.AsMap (hasPrefix "gpus." $key) }}
  {{- if hasKey $section (trimPrefix "gpus." $key) }}{{ $found = append $found $key }}{{ end }}
{{- end }}
{{- if $found }}
  {{- fail (printf "the values have %s, which a config has: -f takes the chart's values, so %s" (join ", " $found) $asFile) }}
{{- end }}
{{- range $key := list "configText" "config" }}
  {{- $value := get $.Values $key }}
  {{- if and (kindIs "string" $value) (regexMatch `^[^:{#\n]+$|^[A-Za-z]:[\\/]` (toString $value)) }}
    {{- fail (printf "%s is %q, which looks like a file's name: %s" $key $value (replace "FILE" $value $asFile)) }}
  {{- else if and (eq $key "config") (kindIs "string" $value) }}
    {{- fail (printf "config is text, and takes only values: %s" $asFile) }}
  {{- end }}
{{- end }}
{{- $repository := .Values.image.repository }}
{{- if contains "@" $repository }}
  {{- $parts := splitList "@" $repository }}
  {{- fail (printf "image.repository has a digest: set image.repository=%s and image.digest=%s" (regexReplaceAll ":[^/]*$" (first $parts) "") (last $parts)) }}
{{- else if $tag := regexFind ":[^/]*$" $repository }}
  {{- fail (printf "image.repository has a tag: set image.repository=%s and --set-string image.tag=%s" (trimSuffix $tag $repository) (trimPrefix ":" $tag)) }}
{{- end }}
{{- if gt (len (compact (list .Values.config .Values.configText .Values.existingConfigMap))) 1 }}
  {{- fail "more than one of `config`, `configText` and `existingConfigMap` is set; keep one, and upgrade without --reuse-values" }}
{{- end }}
{{- if and .Release.IsUpgrade (not (or .Values.config .Values.configText .Values.existingConfigMap)) }}
  {{- $present := lookup "v1" "ConfigMap" .Release.Namespace (include "devherd.name" .) | dig "data" "config.yaml" "" }}
  {{- if ne (trim $present) "resources: []" }}
    {{- fail "this upgrade has no config, and would withdraw every device: pass --reset-then-reuse-values, or --set-file configText=FILE" }}
  {{- end }}
{{- end }}
{{- end }}
