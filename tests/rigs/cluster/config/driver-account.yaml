# All that the DRA driver's process may need. The tests run it with no more.
apiVersion: v1
kind: ServiceAccount
metadata: {name: devherd}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: devherd}
rules:
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, deviceclasses]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch, delete, patch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: devherd}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: devherd}
subjects:
  - {kind: ServiceAccount, name: devherd, namespace: default}
