# yaml-language-server: $schema=../../docs/config.schema.json
domain: example.com
resources:
  # Intel or AMD: one unit for each GPU, with its card and render nodes.
  - name: gpu
    match: {subsystem: drm, pci: "(8086|1002):.*"}
    unit: hardware
    shares: 10
    extraNodes:
      - {path: /dev/kfd, optional: true}  # AMD's compute interface
