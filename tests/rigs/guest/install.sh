#!/bin/bash
# Installs what the guest needs on Debian 12 for amd64. Safe to repeat.
#   DEVHERD_RIG_CACHE  the folder for everything that is not a system package
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

# new_folder FOLDER [SOURCE]
# Makes FOLDER anew, with apt's lists in FOLDER/apt, and sets APT_OPTIONS to use them.
# Lists of our own, as the mirrors drop a version that the machine's may still name.
# SOURCE is a line of sources.list to use in place of the machine's.
new_folder() {
    rm -rf "$1"
    mkdir -p "$1/apt/lists/partial"
    APT_OPTIONS=(-o Dir::State::lists="$1/apt/lists" -o Dir::Cache="$1/apt" -o APT::Sandbox::User=root)
    if (($# > 1)); then
        echo "$2" >"$1/apt/sources.list"
        APT_OPTIONS+=(-o Dir::Etc::SourceList="$1/apt/sources.list" -o Dir::Etc::SourceParts=-)
    fi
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

# Debian 12's QEMU has no network card with SR-IOV. The backport runs on the same libraries.
install_qemu() {
    local mirror
    # shellcheck disable=SC2016 # apt expands these itself.
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' \
        'Release: bookworm' 'Component: main' 'Identifier: Packages' | sed -n 1p)
    [[ $mirror ]] || die "apt has no source for Debian 12 (bookworm main) to take a mirror from"
    new_folder "$QEMU" "deb $mirror bookworm-backports main"
    unpack "$QEMU" {qemu-system-{x86,common,data},seabios}/bookworm-backports
    touch "$QEMU/installed"
}

[[ $(uname -m) == x86_64 ]] || die "needs an amd64 machine, whose programs the guest runs"
# qemu-system-x86 is here for the libraries that it brings.
"$RIG/../../../scripts/need-packages" \
    busybox-static cpio dmsetup e2fsprogs fdisk iproute2 kmod qemu-system-x86 udev \
    libaio1 libcryptsetup12 libdevmapper-event1.02.1 libedit2 libpopt0

mkdir -p "$CACHE"
exec {lock}>"$CACHE/guest.lock"
flock "$lock"
[[ -f $KERNEL/installed ]] || install_kernel
[[ -f $TOOLS/installed ]] || install_tools
[[ -f $QEMU/installed ]] || install_qemu
