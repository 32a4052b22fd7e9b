apiVersion: v1
kind: Pod
metadata:
  name: sdr-twins
spec:
  containers:
    - name: main
      image: busybox
      command: [sh, -c, 'echo $EXAMPLE_COM_SDR_PATHS $SDR_PORTS; sleep infinity']
      resources:
        limits:
          example.com/sdr: 2
