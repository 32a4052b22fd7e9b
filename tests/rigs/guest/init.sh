#!/bin/busybox sh
# The guest's first program: puts memory over the machine's read-only root, and moves into it.
# shellcheck shell=dash
set -e
/bin/busybox --install -s /bin
{ read -r rig; read -r kernel; read -r tools; read -r state; } </folders
while read -r module; do insmod "/modules/$module"; done </order

shared=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o "$shared,ro,cache=loose" root /lower
mount -t tmpfs memory /memory
mkdir /memory/upper /memory/work
mount -t overlay -o lowerdir=/lower,upperdir=/memory/upper,workdir=/memory/work root /guest
mount -t proc proc /guest/proc
mount -t sysfs sys /guest/sys
mount -t devtmpfs dev /guest/dev
mount -t tmpfs run /guest/run
mkdir -p /guest/dev/pts /guest/usr/lib/modules
mount -t devpts pts /guest/dev/pts
mount --bind "/guest$kernel/lib/modules" /guest/usr/lib/modules
cp -a "/lower$tools/sbin" "/lower$tools/lib" /guest/usr/
cp -a "/lower$tools/etc" /guest/
mount -t 9p -o "$shared" state "/guest$state"
exec switch_root /guest /bin/bash "$rig/boot.sh" "$state"
