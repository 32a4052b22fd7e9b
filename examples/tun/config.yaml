# yaml-language-server: $schema=../../docs/config.schema.json
domain: example.com
resources:
  - name: tun
    match: {path: /dev/net/tun}
    shares: 1000
