#!/bin/bash
# Installs what the guest needs on Debian 12 for amd64. Safe to repeat.
#   DEVHERD_RIG_CACHE  the folder for everything that is not a system package
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

# Makes FOLDER anew, with apt's lists in FOLDER/apt, and sets APT_OPTIONS to use them.
# Lists of our own, as the mirrors drop a version that the machine's may still name.
new_folder() {
    rm -rf "$1"
    mkdir -p "$1/apt/lists/partial"
    APT_OPTIONS=(-o Dir::State::lists="$1/apt/lists" -o Dir::Cache="$1/apt" -o APT::Sandbox::User=root)
    apt-get -qq "${APT_OPTIONS[@]}" -o Acquire::Languages=none update || true
}

# unpack FOLDER PACKAGE...
unpack() {
    local folder=$1 package
    shift
    (cd "$folder/apt" && apt-get -qq "${APT_OPTIONS[@]}" download "$@")
    for package in "$folder"/apt/*.deb; do
        dpkg --extract "$package" "$folder"
    done
    rm -rf "$folder/apt"
}

# Unpacked, not installed: this machine must not boot it.
install_kernel() {
    local package
    new_folder "$KERNEL"
    package=$(apt-cache "${APT_OPTIONS[@]}" depends linux-image-amd64 |
        awk '/Depends: linux-image/ {print $2}')
    unpack "$KERNEL" "$package"
    depmod --basedir "$KERNEL" "${package#linux-image-}"
    touch "$KERNEL/installed"
}

# Likewise: their services and udev rules would activate this machine's volumes.
install_tools() {
    new_folder "$TOOLS"
    unpack "$TOOLS" cryptsetup-bin lvm2 mdadm
    # The tests choose the order of activation.
    rm "$TOOLS"/lib/udev/rules.d/{69-lvm,64-md-raid-assembly}.rules
    touch "$TOOLS/installed"
}

[[ $(uname -m) == x86_64 ]] || die "needs an amd64 machine, whose programs the guest runs"
"$RIG/../../../scripts/need-packages" \
    busybox-static cpio dmsetup e2fsprogs fdisk iproute2 kmod qemu-system-x86 udev \
    libaio1 libcryptsetup12 libdevmapper-event1.02.1 libedit2 libpopt0

mkdir -p "$CACHE"
exec {lock}>"$CACHE/guest.lock"
flock "$lock"
[[ -f $KERNEL/installed ]] || install_kernel
[[ -f $TOOLS/installed ]] || install_tools
