apiVersion: v1
kind: Pod
metadata:
  name: webcam
spec:
  containers:
    - name: main
      image: busybox
      command: [sh, -c, 'echo $EXAMPLE_COM_WEBCAM_PATHS; sleep infinity']
      resources:
        limits:
          example.com/webcam: 1
