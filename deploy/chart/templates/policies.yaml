{{- $isOnOwnNode := `has(variables.subject.spec.nodeName) && variables.subject.spec.nodeName in variables.ownNodes` }}
{{- $keepsMetadata := `
[[dyn(object.metadata), dyn(oldObject.metadata)], [dyn(oldObject.metadata), dyn(object.metadata)]].all(pair,
  pair[0].all(key, key in [%s"managedFields", "resourceVersion"] || (key in pair[1] && pair[0][key] == pair[1][key])))` }}

{{- if and .Values.dra.enabled .Values.dra.admissionPolicy }}
{{- include "devherd.policy" (dict "root" . "suffix" ""
  "rule" "apiGroups: [resource.k8s.io], resources: [resourceslices], operations: [CREATE, UPDATE, DELETE]"
  "checks" (list (list $isOnOwnNode "devherd may change only the ResourceSlices of the node that its pod runs on"))) }}
{{- end }}

{{- if include "devherd.isConfined" . }}
{{- $isReplaceable := `oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))` }}
{{- include "devherd.policy" (dict "root" . "suffix" ".deletions"
  "rule" `apiGroups: [""], resources: [pods], operations: [DELETE]`
  "checks" (list
    (list $isOnOwnNode "devherd may delete only the pods of the node that its pod runs on")
    (list $isReplaceable "devherd may delete only a pod that has a controller"))) }}

{{- $isOwnEvent := `
object.source.?component.orValue("") == "devherd" && object.source.?host.orValue("") in variables.ownNodes &&
  (object.involvedObject.kind in ["Pod", "PersistentVolumeClaim"] || (object.involvedObject.kind == "Node" && object.involvedObject.name in variables.ownNodes))` }}
{{- include "devherd.policy" (dict "root" . "suffix" ".events"
  "rule" `apiGroups: [""], resources: [events], operations: [CREATE]`
  "checks" (list (list $isOwnEvent "devherd may send Events only from the node that its pod runs on"))) }}

{{- /* A volume names its node by the hostname label, which need not be the Node's name. */}}
{{- $isOwnVolume := `
size(variables.ownNodes) == 1 && (!(params.metadata.name in variables.ownNodes) ||
  variables.subject.spec.?nodeAffinity.?required.?nodeSelectorTerms.orValue([]).map(term,
    term.?matchExpressions.orValue([]).map(each, [each.key, each.operator] + each.?values.orValue([]))
  ) == [[["kubernetes.io/hostname", "In", string(params.metadata.labels["kubernetes.io/hostname"])]]])` }}
{{- $isLocalDisk := `
variables.subject.metadata.?labels[?"app.kubernetes.io/managed-by"].orValue("") == "devherd" &&
variables.subject.metadata.name.startsWith("devherd-") &&
has(variables.subject.spec.local) &&
(request.operation == "DELETE" || object.spec.local.path == "/dev/disk/devherd/" + object.metadata.name) &&
variables.subject.spec.volumeMode == "Block" && variables.subject.spec.persistentVolumeReclaimPolicy == "Retain"` }}
{{- $wasNeverBound := `
!has(variables.subject.spec.claimRef) && !("pv.kubernetes.io/bound-by-controller" in variables.subject.metadata.?annotations.orValue({}))` }}
{{- include "devherd.policy" (dict "root" . "suffix" ".volumes" "each" "Node"
  "rule" `apiGroups: [""], resources: [persistentvolumes], operations: [CREATE, DELETE]`
  "checks" (list
    (list $isLocalDisk "devherd may make or delete only its own local block volumes")
    (list $isOwnVolume "devherd may make or delete only the volumes of the node that its pod runs on")
    (list $wasNeverBound "devherd may make or delete only a volume that no claim has had"))) }}

{{- if (.Values.cluster).evictions }}
{{- /* An Eviction does not name its pod's node. */}}
{{- $evictsOwnPod := `params.metadata.name != request.name || params.spec.?nodeName.orValue("") in variables.ownNodes` }}
{{- include "devherd.policy" (dict "root" . "suffix" ".evictions" "each" "Pod"
  "rule" `apiGroups: [""], resources: [pods/eviction], operations: [CREATE]`
  "checks" (list (list $evictsOwnPod "devherd may evict only the pods of the node that its pod runs on"))) }}
{{- end }}

{{- if .Values.dra.enabled }}
{{- $onlyNudges := `
object.spec == oldObject.spec &&
[[object.metadata.?annotations.orValue({}), oldObject.metadata.?annotations.orValue({})],
 [oldObject.metadata.?annotations.orValue({}), object.metadata.?annotations.orValue({})]].all(pair,
  pair[0].all(key, key == "devherd/driver-registered-at" || (key in pair[1] && pair[0][key] == pair[1][key])))` }}
{{- $podMessage := "devherd may change nothing in a pod but its own annotation" }}
{{- include "devherd.policy" (dict "root" . "suffix" ".nudges"
  "rule" `apiGroups: [""], resources: [pods], operations: [UPDATE]`
  "checks" (list
    (list $isOnOwnNode "devherd may annotate only the pods of the node that its pod runs on")
    (list $onlyNudges $podMessage)
    (list (printf $keepsMetadata `"annotations", `) $podMessage))) }}

{{- $onlyClears := `
dyn(object.status).all(key, key in dyn(oldObject.status)) &&
dyn(oldObject.status).all(key, key in dyn(object.status) && (key in ["capacity", "allocatable"] || dyn(object.status)[key] == dyn(oldObject.status)[key])) &&
["capacity", "allocatable"].all(key,
  dyn(object.status)[key].all(name, name in dyn(oldObject.status)[key]) &&
  dyn(oldObject.status)[key].all(name, name in dyn(object.status)[key]
    ? dyn(object.status)[key][name] == dyn(oldObject.status)[key][name]
    : name.contains("/") && dyn(oldObject.status)[key][name] == "0"))` }}
{{- $nodeMessage := "devherd may change nothing in a Node but to remove an extended resource that is 0" }}
{{- include "devherd.policy" (dict "root" . "suffix" ".leftovers"
  "rule" `apiGroups: [""], resources: [nodes/status], operations: [UPDATE]`
  "checks" (list
    (list "request.name in variables.ownNodes" "devherd may change only the Node that its pod runs on")
    (list $onlyClears $nodeMessage)
    (list (printf $keepsMetadata "") $nodeMessage))) }}
{{- end }}
{{- end }}
