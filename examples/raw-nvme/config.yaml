# yaml-language-server: $schema=../../docs/config.schema.json
domain: example.com
resources:
  # Whole NVMe namespaces. Any that the host has mounted, swaps on or has in LVM or RAID is withheld.
  - name: nvme
    match: {subsystem: block, devtype: disk, name: 'nvme\d+n\d+'}
    containerPath: "/dev/disks/{serial}-{attributes.nsid}"
    env:
      DISK_MODELS: "{attributes.model}"
