# yaml-language-server: $schema=../../docs/config.schema.json
domain: example.com
resources:
  # Scratch space only: a new pod gets any free drive, with whatever the last pod left on it.
  # For data that a pod must find again, use `api: volume`, as in ../statefulset.
  #
  # Whole namespaces of the node's own NVMe drives, without cloud volumes or NVMe over fabrics.
  # Any that the host uses is withheld.
  - name: nvme
    match: {subsystem: block, devtype: disk, transport: local, name: 'nvme\d+n\d+'}
    containerPath: "/dev/disks/{serial}-{attributes.nsid}"
    env:
      DISK_MODELS: "{attributes.model}"
