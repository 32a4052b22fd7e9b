#!/bin/bash
# Process 1 of the cluster's namespaces: cuts them off from the machine, then reaps orphans.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"
PATH=/usr/sbin:/usr/bin:/sbin:/bin

private_folders() {
    mount -t tmpfs -o mode=755 run /run
    mount -t tmpfs -o mode=755 lib /var/lib
    mkdir "$PRIVATE" "$STATE/log/node"
    mount --bind "$STATE/log/node" /var/log
}

# None of the machine's disks is here. Tests make the nodes of their own devices.
private_dev() {
    mount -t tmpfs -o mode=755 dev /dev
    mkdir /dev/net /dev/pts
    mkdir -m 1777 /dev/shm
    mount -t devpts -o newinstance,ptmxmode=666 devpts /dev/pts
    ln -s pts/ptmx /dev/ptmx
    ln -s /proc/self/fd /dev/fd
    ln -s fd/0 /dev/stdin
    ln -s fd/1 /dev/stdout
    ln -s fd/2 /dev/stderr
    mknod -m 666 /dev/null c 1 3
    mknod -m 666 /dev/zero c 1 5
    mknod -m 666 /dev/full c 1 7
    mknod -m 666 /dev/random c 1 8
    mknod -m 666 /dev/urandom c 1 9
    mknod -m 666 /dev/tty c 5 0
    mknod -m 666 /dev/net/tun c 10 200
    mknod -m 660 /dev/loop-control c 10 237
    # The kubelet insists on opening the kernel's log, so it gets another null device.
    mknod -m 644 /dev/kmsg c 1 3
}

# A fresh sysfs lists our links instead of the machine's, and fresh cgroup mounts begin at our own
# cgroup. Block devices are still the machine's: tests must match only their own.
private_sys() {
    local controllers folder options
    umount --recursive /sys/fs/cgroup
    mount -t sysfs sysfs /sys
    mount -t tmpfs -o mode=755 cgroup /sys/fs/cgroup
    awk -F: '$2 { print $2 }' /proc/self/cgroup | while read -r controllers; do
        folder=/sys/fs/cgroup/${controllers#name=}
        options=${controllers/#name=/none,name=}
        mkdir "$folder"
        mount -t cgroup -o "$options" cgroup "$folder"
        echo 1 >"$folder/node/cgroup.procs"
    done
}

# The kubelet sets machine-wide sysctls unless they read as it wants, so plain files cover them.
shield_sysctls() {
    local group name value
    for group in fs kernel vm; do
        mount --bind -o ro "/proc/sys/$group" "/proc/sys/$group"
    done
    mkdir "$PRIVATE/sysctls"
    while read -r name value; do
        echo "$value" >"$PRIVATE/sysctls/$name"
        mount --bind "$PRIVATE/sysctls/$name" "/proc/sys/${name//.//}"
    done <"$RIG/config/sysctls"
}

private_network() {
    hostname rig
    ip link set lo up
    # A veth pair, since not every kernel has dummy links. Both ends stay in here.
    ip link add node0 type veth peer name node1
    ip address add "$NODE_IP/32" dev node0
    ip link set node0 up
    ip link set node1 up
    # With this, pods reach the API server without kube-proxy.
    ip address add "$API_SERVICE_IP/32" dev lo
}

(($$ == 1)) || die "init.sh is for up.sh to start, in new namespaces"
private_folders
private_dev
private_sys
shield_sysctls
private_network
# unshare has cut propagation to the machine, so this shares mounts with our containers only.
mount --make-rshared /
touch "$STATE/isolated"

while true; do
    sleep infinity &
    wait
done
