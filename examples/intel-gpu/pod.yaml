apiVersion: v1
kind: Pod
metadata:
  name: intel-gpu
spec:
  containers:
    - name: main
      image: busybox
      command: [sh, -c, 'ls -l /dev/dri; sleep infinity']
      resources:
        limits:
          gpu.intel.com/i915: 1
