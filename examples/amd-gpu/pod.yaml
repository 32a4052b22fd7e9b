apiVersion: v1
kind: Pod
metadata:
  name: amd-gpu
spec:
  containers:
    - name: main
      image: busybox
      command: [sh, -c, 'ls -l /dev/dri /dev/kfd; sleep infinity']
      resources:
        limits:
          amd.com/gpu: 1
