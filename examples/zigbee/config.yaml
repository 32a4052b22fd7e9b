# yaml-language-server: $schema=../../docs/config.schema.json
domain: example.com
resources:
  # A stick with a CP210x bridge. `devherd devices --subsystem tty` shows the IDs of yours.
  - name: zigbee
    match: {subsystem: tty, usb: "10c4:ea60"}
    containerPath: /dev/zigbee
    expect: 1
    # The node then belongs to the pod's user. On containerd 1.7, set enable_cdi = true first.
    cdi: true
