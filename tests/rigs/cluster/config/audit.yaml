# What the DRA driver asks of the API server, and when the kubelet wipes its slices.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    users: ["system:serviceaccount:default:devherd"]
  - level: Metadata
    verbs: [deletecollection]
    resources: [{group: resource.k8s.io, resources: [resourceslices]}]
