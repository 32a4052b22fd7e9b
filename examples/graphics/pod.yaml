apiVersion: v1
kind: Pod
metadata:
  name: graphics
spec:
  containers:
    - name: main
      image: busybox
      command: [sh, -c, 'ls -l /dev/dri; sleep infinity']
      resources:
        limits:
          example.com/gpu: 1
