# Each replica takes a free disk once, and has that disk from then on.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
spec:
  replicas: 3
  serviceName: db
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: busybox
          command: [sh, -c, 'ls -l /dev/data; sleep infinity']
          volumeDevices:
            - {name: data, devicePath: /dev/data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        storageClassName: db.example.com
        volumeMode: Block
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Mi}  # The replica gets the smallest free disk that has this much.
