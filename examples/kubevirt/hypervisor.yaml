# yaml-language-server: $schema=../../docs/config.schema.json
# What a hypervisor in a pod needs. virt-handler has these names under devices.kubevirt.io.
domain: example.com
resources:
  - {name: kvm, match: {path: /dev/kvm}, shares: 1000}
  - {name: tun, match: {path: /dev/net/tun}, shares: 1000}
  - {name: vhost-net, match: {path: /dev/vhost-net}, shares: 1000}
