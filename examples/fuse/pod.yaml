apiVersion: v1
kind: Pod
metadata:
  name: fuse
spec:
  containers:
    - name: main
      image: busybox
      command: [sh, -c, 'ls -l /dev/fuse; sleep infinity']
      securityContext:
        capabilities:
          add: [SYS_ADMIN]  # to mount
      resources:
        limits:
          example.com/fuse: 1
