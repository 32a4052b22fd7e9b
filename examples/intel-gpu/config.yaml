# yaml-language-server: $schema=../../docs/config.schema.json
# Under the name that Intel's GPU plugin gives, so that its pods need no change.
domain: gpu.intel.com
resources:
  - name: "{driver}"    # gpu.intel.com/i915, or gpu.intel.com/xe
    match: {subsystem: drm, pci: "8086:.*", driver: i915|xe}
    unit: hardware      # a GPU's card and render nodes together
    shares: 1           # that plugin's -shared-dev-num
