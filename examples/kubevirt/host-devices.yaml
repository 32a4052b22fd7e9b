# yaml-language-server: $schema=../../docs/config.schema.json
# The same block as in the KubeVirt resource, under spec.configuration.
permittedHostDevices:
  pciHostDevices:
    - pciVendorSelector: "10DE:1EB8"
      resourceName: nvidia.com/TU104GL_Tesla_T4
      externalResourceProvider: true
  mediatedDevices:
    - mdevNameSelector: GRID T4-1Q
      resourceName: nvidia.com/GRID_T4-1Q
      externalResourceProvider: true
  usb:
    - resourceName: example.com/token
      externalResourceProvider: true
      selectors:
        - {vendor: "1050", product: "0407"}
