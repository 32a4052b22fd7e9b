# yaml-language-server: $schema=../../docs/config.schema.json
domain: example.com
resources:
  # Whole namespaces of the node's own NVMe drives, without cloud volumes or NVMe over fabrics.
  # Any that the host uses is withheld.
  - name: nvme
    match: {subsystem: block, devtype: disk, transport: local, name: 'nvme\d+n\d+'}
    containerPath: "/dev/disks/{serial}-{attributes.nsid}"
    env:
      DISK_MODELS: "{attributes.model}"
