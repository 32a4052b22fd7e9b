#!/bin/bash
# Process 1 of the guest: runs the command that run.sh left in the given folder, and powers off.
set -eu
(($$ == 1)) || { echo "guest rig: boot.sh runs only inside the guest" >&2; exit 1; }
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

ln -s /proc/self/fd /dev/fd
mount -t cgroup2 cgroup2 /sys/fs/cgroup
ip link set lo up
# Tests start udevd themselves, and without it nothing would load a driver.
modprobe --all virtio_console virtio_blk virtio_net virtio_scsi sd_mod sg nvme \
    xhci_pci usb_storage ftdi_sio
until [[ -e $(echo /dev/vport*p2) ]]; do sleep 0.1; done
ln -s /dev/vport*p2 /dev/qmp

bash "$1/command" </dev/null 2>&1 | cat >"$(echo /dev/vport*p1)"
echo "${PIPESTATUS[0]}" >"$1/status"
busybox poweroff -f
