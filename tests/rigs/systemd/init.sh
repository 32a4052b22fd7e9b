#!/bin/bash
# Process 1 of new namespaces: cuts them off from the machine, then becomes systemd.
#   init.sh FOLDER RUN VIRTUALENV
# The caller already has its own network, /dev, /var and /run/udev, which it shares with us.
set -euo pipefail
folder=$1 run=$2 virtualenv=$3
(($$ == 1)) || { echo "init.sh is for tests/rigs/systemd to start" >&2; exit 1; }

mkdir -p "$run/udev"
mount --bind /run/udev "$run/udev"
mount --rbind "$run" /run
mount -t overlay -o "ro,lowerdir=$folder/etc:/etc" etc /etc
mount -t tmpfs opt /opt
ln -s "$virtualenv" /opt/devherd

mount -o remount,bind,ro /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
mount --bind -o ro /proc/sys /proc/sys
mount --rbind /tmp /tmp # For PrivateTmp=, which makes folders there.
mount -o remount,bind,ro /

# It finds no unit and no generator of the machine's.
exec setpriv --bounding-set=-sys_boot,-sys_module,-sys_time,-syslog,-audit_control,-audit_read \
    env -i container=rig SYSTEMD_UNIT_PATH="$folder/units" SYSTEMD_GENERATOR_PATH="$folder/none" \
    SYSTEMD_ENVIRONMENT_GENERATOR_PATH="$folder/none" /lib/systemd/systemd --unit=multi-user.target
