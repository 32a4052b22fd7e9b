# yaml-language-server: $schema=../../docs/config.schema.json
# Under the name that AMD's GPU plugin gives, so that its pods need no change.
domain: amd.com
resources:
  - name: gpu
    match: {subsystem: drm, pci: "1002:.*", driver: amdgpu}
    unit: hardware          # a GPU's card and render nodes together
    extraNodes: [/dev/kfd]  # ROCm's way in, which all GPUs share
