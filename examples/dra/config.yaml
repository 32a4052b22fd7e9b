# yaml-language-server: $schema=../../docs/config.schema.json
# With the chart, set dra.enabled=true. Without it, create the DeviceClass first:
# devherd device-classes --config config.yaml | kubectl apply -f -
domain: example.com
resources:
  - name: scratch
    api: dra
    match: {subsystem: block, properties: {ID_PART_ENTRY_NAME: 'scratch_.*'}}
    containerPath: "/dev/scratch/{label}"
