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
        # The default profile forbids mounts. Before Kubernetes 1.30, use the annotation
        # container.apparmor.security.beta.kubernetes.io/main: unconfined
        appArmorProfile:
          type: Unconfined
      resources:
        limits:
          example.com/fuse: 1
