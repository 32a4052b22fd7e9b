# yaml-language-server: $schema=../../docs/config.schema.json
domain: example.com
resources:
  - name: kvm
    match: {path: /dev/kvm}
    shares: 100
    extraNodes:
      - {path: /dev/vhost-net, optional: true}
