apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: fast-scratch
spec:
  spec:
    devices:
      requests:
        - name: disk
          exactly:
            deviceClassName: scratch.example.com
            selectors:
              - cel:
                  expression: device.attributes["devherd.example.com"].label.startsWith("scratch_fast")
---
apiVersion: v1
kind: Pod
metadata:
  name: dra
spec:
  resourceClaims:
    - name: scratch
      resourceClaimTemplateName: fast-scratch
  containers:
    - name: main
      image: busybox
      command: [sh, -c, 'ls -l $EXAMPLE_COM_SCRATCH_PATHS; sleep infinity']
      resources:
        claims:
          - name: scratch
