# It needs nothing that an earlier pod wrote. A database belongs in ../statefulset.
apiVersion: v1
kind: Pod
metadata:
  name: raw-nvme
spec:
  containers:
    - name: main
      image: busybox
      command: [sh, -c, 'ls -l /dev/disks; sleep infinity']
      resources:
        limits:
          example.com/nvme: 1
