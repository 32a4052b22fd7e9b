apiVersion: v1
kind: Pod
metadata:
  name: kvm
spec:
  containers:
    - name: main
      image: busybox
      command: [sh, -c, 'ls -l /dev/kvm; sleep infinity']
      resources:
        limits:
          example.com/kvm: 1
