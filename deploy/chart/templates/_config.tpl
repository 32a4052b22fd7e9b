{{/* An existing ConfigMap's is empty where Helm cannot look it up, as in `helm template`. */}}
{{- define "devherd.configText" -}}
{{- include "devherd.refuseMistakes" . }}
{{- if .Values.existingConfigMap }}
{{- lookup "v1" "ConfigMap" .Release.Namespace .Values.existingConfigMap | dig "data" (include "devherd.configKey" .) "" }}
{{- else }}
{{- .Values.configText | default (toYaml (.Values.config | default (dict "resources" list))) }}
{{- end }}
{{- end }}

{{- define "devherd.configKey" -}}
{{ .Values.existingConfigMapKey | default "config.yaml" }}
{{- end }}

{{/* A mapping with its keys in lower case, as JSON: devherd ignores their case. */}}
{{- define "devherd.folded" -}}
{{- $folded := dict }}
{{- if kindIs "map" . }}
{{- range $key, $value := . }}{{ $_ := set $folded (lower $key) $value }}{{ end }}
{{- end }}
{{- toJson $folded }}
{{- end }}

{{/*
What the chart has to know of the config, as JSON: `driver`, whether it `hasPlugins`, and the
`draFamilies` of its DRA resources, in which * stands for a part that devices give, the
`volumeFamilies` likewise, the `extendedResources` that it lists, and of its GPUs `usesMig`, `isGke`,
`gkeFile`, `listsThroughCdi` and `mpsDirectory`.
*/}}
{{- define "devherd.outline" -}}
{{- $text := include "devherd.configText" . }}
{{- $parsed := fromYaml $text }}
{{- /* smarter-device-manager's file is a bare list. An error comes as a list of one string. */}}
{{- if and $parsed.Error (kindIs "map" (first (fromYamlArray $text))) }}
  {{- $parsed = dict "smarterDevices" (fromYamlArray $text) }}
{{- end }}
{{- if $parsed.Error }}{{ fail (printf "the config is not valid YAML: %s" $parsed.Error) }}{{ end }}
{{- $config := include "devherd.folded" $parsed | fromJson }}
{{- $offers := list }}
{{- $forms := dict "resources" "%s" "devices" "%s" "device" "%s" "batchpartitions" "batch-%s" "numaaffinity" "numa-%s" "partitions" "part-*" "networkbandwidth" "netbw-*" "networkrdma" "netrdma-*" }}
{{- range $key, $form := $forms }}
  {{- range get $config $key | default list }}
    {{- $entry := include "devherd.folded" . | fromJson }}
    {{- $name := regexReplaceAll "\\{[^{}]*\\}" (toString $entry.name | trim) "*" }}
    {{- $domain := $entry.domain | default $config.domain | default "devic.es" }}
    {{- $offers = append $offers (dict "selector" $entry.nodeselector "api" $entry.api "family" (printf "%s/%s" $domain (replace "%s" $name $form))) }}
  {{- end }}
{{- end }}
{{- range $key, $prefix := dict "resourcelist" ($config.resourceprefix | default "intel.com") "configlist" "rdma" }}
  {{- range get $config $key | default list }}
    {{- $entry := include "devherd.folded" . | fromJson }}
    {{- $offers = append $offers (dict "selector" $entry.nodeselector "api" $entry.api "family" (printf "%s/%s" ($entry.resourceprefix | default $prefix) $entry.resourcename)) }}
  {{- end }}
{{- end }}
{{- range $config.smarterdevices }}
  {{- $entry := include "devherd.folded" . | fromJson }}
  {{- $pattern := toString $entry.devicematch }}
  {{- $start := regexReplaceAll `.[*?{(\\]$` (regexFind `^\^[A-Za-z0-9_/-]+[*?{(\\]?` $pattern) "" | trimPrefix "^" }}
  {{- $name := printf "%s*" (ternary "" $start (contains "|" $pattern)) }}
  {{- if and $start (eq $pattern (printf "^%s$" $start)) }}{{ $name = $start }}{{ end }}
  {{- if eq $pattern "nvidia-gpu" }}{{ $name = "nvidia-gpu*" }}{{ end }}
  {{- $offers = append $offers (dict "selector" $entry.nodeselector "api" $entry.api "family" (printf "smarter-devices/%s" (replace "/" "_" $name))) }}
{{- end }}
{{- $gpus := include "devherd.folded" $config.gpus | fromJson }}
{{- $usesMig := has (toString $gpus.mig | lower) (list "single" "mixed") }}
{{- $isGke := or (eq (toString $gpus.handover | lower) "gke") (not (empty $gpus.gkeconfig)) }}
{{- $mpsRoot := $gpus.mpsroot | default (ternary "/tmp/nvidia-mps" "/run/nvidia/mps" $isGke) }}
{{- $mpsDirectory := ternary $mpsRoot "" (eq (toString $gpus.mps | lower) "true") }}
{{- if hasKey $config "gpus" }}
  {{- $shares := or $gpus.shares (dig "gpu" (dig "nvidia.com/gpu" 0 ($gpus.sharesof | default dict)) ($gpus.sharesof | default dict)) }}
  {{- $offers = append $offers (dict "selector" $gpus.nodeselector "api" $gpus.api "family" (ternary "nvidia.com/gpu.shared" "nvidia.com/gpu" (not (empty (and $gpus.renameshared $shares))))) }}
  {{- if eq (toString $gpus.mig | lower) "mixed" }}
    {{- $offers = append $offers (dict "selector" $gpus.nodeselector "api" $gpus.api "family" "nvidia.com/mig-*") }}
  {{- end }}
{{- end }}
{{- $permitted := include "devherd.folded" $config.permittedhostdevices | fromJson }}
{{- range list "pcihostdevices" "mediateddevices" "usb" }}
  {{- range get $permitted . | default list }}
    {{- $entry := include "devherd.folded" . | fromJson }}
    {{- if $entry.externalresourceprovider }}
      {{- $offers = append $offers (dict "selector" $permitted.nodeselector "api" $permitted.api "family" $entry.resourcename) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $families := list }}
{{- $ofVolumes := list }}
{{- /* An existing ConfigMap can change at any time. */}}
{{- $hasPlugins := or (empty $offers) (not (empty .Values.existingConfigMap)) }}
{{- range $offers }}
  {{- if and .selector (not ($.Values.cluster).enabled) }}
    {{- fail "the config has a nodeSelector, which needs the Node's labels: set cluster.enabled=true" }}
  {{- end }}
  {{- $api := .api | default $config.api | toString | lower }}
  {{- if eq $api "volume" }}{{ $ofVolumes = append $ofVolumes .family }}{{ end }}
  {{- if eq $api "dra" }}
    {{- $families = append $families .family }}
  {{- else }}
    {{- $hasPlugins = true }}
  {{- end }}
{{- end }}
{{- if and $families (not .Values.dra.enabled) }}
  {{- fail "the config has `api: dra`, which needs more API access and another mount: set dra.enabled=true" }}
{{- end }}
{{- if and $ofVolumes (not (.Values.cluster).enabled) }}
  {{- fail "the config has `api: volume`, which needs the API server: set cluster.enabled=true" }}
{{- else if and $ofVolumes (not (include "devherd.mayChange" .)) }}
  {{- fail "the config has `api: volume`, and before Kubernetes 1.30 no policy can keep devherd to its own node's volumes: to do without, set cluster.admissionPolicy=false" }}
{{- end }}
{{- $listed := $config.extendedresources | default list }}
{{- range $name := $listed }}
  {{- $isGiven := false }}
  {{- range $families }}
    {{- $isGiven = or $isGiven (regexMatch (printf "^%s$" (regexQuoteMeta . | replace "\\*" ".+")) $name) }}
  {{- end }}
  {{- if not $isGiven }}{{ fail (printf "extendedResources has %s, which no entry with 'api: dra' gives" $name) }}{{ end }}
{{- end }}
{{- $byDomain := include "devherd.dnsName" (dict "text" (printf "devherd.%s" ($config.domain | default "local")) "limit" 63) }}
{{- dict "driver" ($config.dra_driver | default $byDomain) "hasPlugins" $hasPlugins "draFamilies" (uniq $families) "volumeFamilies" (uniq $ofVolumes) "extendedResources" $listed "usesMig" $usesMig "mpsDirectory" $mpsDirectory "isGke" $isGke "gkeFile" (toString ($gpus.gkeconfig | default "")) "listsThroughCdi" (contains "cdi" (toString $gpus.listas)) | toJson }}
{{- end }}
