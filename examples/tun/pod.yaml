apiVersion: v1
kind: Pod
metadata:
  name: tun
spec:
  containers:
    - name: main
      image: busybox
      command: [sh, -c, 'tunctl -t tap0 && ip link show tap0; sleep infinity']
      securityContext:
        capabilities:
          add: [NET_ADMIN]  # to make an interface
      resources:
        limits:
          example.com/tun: 1
