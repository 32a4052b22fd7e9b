#!/bin/bash
# Installs what the guest needs on Debian 12 for amd64. Safe to repeat.
#   DEVHERD_RIG_CACHE  the folder for everything that is not a system package
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

# Unpacked, not installed: this machine must not boot it.
install_kernel() {
    local apt=$KERNEL/apt package
    rm -rf "$KERNEL"
    mkdir -p "$apt/lists/partial"
    # Lists of our own, as the mirrors drop a kernel that the machine's may still name.
    local options=(-o Dir::State::lists="$apt/lists" -o Dir::Cache="$apt" -o APT::Sandbox::User=root)
    apt-get -qq "${options[@]}" -o Acquire::Languages=none update || true
    package=$(apt-cache "${options[@]}" depends linux-image-amd64 |
        awk '/Depends: linux-image/ {print $2}')
    (cd "$apt" && apt-get -qq "${options[@]}" download "$package")
    dpkg --extract "$apt"/*.deb "$KERNEL"
    rm -rf "$apt"
    depmod --basedir "$KERNEL" "${package#linux-image-}"
    touch "$KERNEL/installed"
}

[[ $(uname -m) == x86_64 ]] || die "needs an amd64 machine, whose programs the guest runs"
"$RIG/../../../scripts/need-packages" \
    busybox-static cpio dmsetup e2fsprogs fdisk iproute2 kmod qemu-system-x86 udev

mkdir -p "$CACHE"
exec {lock}>"$CACHE/guest.lock"
flock "$lock"
[[ -f $KERNEL/installed ]] || install_kernel
