#!/bin/bash
# Writes an image of Debian's static busybox to standard output, so that no registry is needed.
# Its default command idles until it is told to stop, which suits pod sandboxes too.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

mkdir -m 755 root root/bin
mkdir -m 1777 root/tmp
cp /bin/busybox root/bin/
root/bin/busybox --install root/bin
tar -C root -cf layer.tar .

cat >config.json <<JSON
{
  "os": "linux",
  "architecture": "$(dpkg --print-architecture)",
  "config": {"Env": ["PATH=/bin"], "Cmd": ["sh", "-c", "trap exit INT TERM; sleep inf & wait"]},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -d' ' -f1)"]}
}
JSON
cat >manifest.json <<JSON
[{"Config": "config.json", "RepoTags": ["localhost/busybox:rig"], "Layers": ["layer.tar"]}]
JSON
tar -cf - manifest.json config.json layer.tar
