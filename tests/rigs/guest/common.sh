# Settings that the scripts of the guest rig share.
# shellcheck shell=bash disable=SC2034
set -euo pipefail

RIG=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
CACHE=$(readlink -m "${DEVHERD_RIG_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/devherd-rigs}")
KERNEL=$CACHE/guest-kernel
TOOLS=$CACHE/guest-tools
QEMU=$CACHE/guest-qemu
PATH=$PATH:/usr/sbin:/sbin

die() {
    echo "guest rig: $*" >&2
    exit 1
}
