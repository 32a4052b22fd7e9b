# yaml-language-server: $schema=../../docs/config.schema.json
domain: example.com
resources:
  # One unit for each camera, with its capture, metadata and media nodes.
  - name: webcam
    match: {subsystem: video4linux|media, driver: uvcvideo}
    unit: hardware
