apiVersion: apps/v1
kind: Deployment
metadata:
  name: zigbee
spec:
  # There is one stick, so a new pod can start only once the old one has gone.
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: zigbee}
  template:
    metadata:
      labels: {app: zigbee}
    spec:
      containers:
        - name: main
          image: busybox
          command: [sh, -c, 'ls -l /dev/zigbee; sleep infinity']
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          resources:
            limits:
              example.com/zigbee: 1
