# yaml-language-server: $schema=../../docs/config.schema.json
domain: example.com
resources:
  - name: fuse
    match: {path: /dev/fuse}
    shares: 100
