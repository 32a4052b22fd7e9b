apiVersion: v1
kind: Pod
metadata:
  name: zigbee
spec:
  containers:
    - name: main
      image: busybox
      command: [sh, -c, 'ls -l /dev/zigbee; sleep infinity']
      resources:
        limits:
          example.com/zigbee: 1
