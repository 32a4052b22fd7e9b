#!/bin/bash
# Simulates a reboot of the node, from inside the cluster. The control plane keeps running.
#   reboot.sh off    ends the kubelet, the runtime and every container, and empties /run
#   reboot.sh on     starts the runtime; kubelet.sh starts the kubelet
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

# The shims stay in the session that containerd leads.
end_runtime() {
    local members
    members=$(pgrep --session "$(<"$PRIVATE/containerd.pid")") || return 0
    xargs kill -KILL <<<"$members"
    return 1
}

end_containers() {
    local cgroup status=0
    for cgroup in /sys/fs/cgroup/*/kubepods; do
        remove_cgroup "$cgroup" || status=1
    done
    return "$status"
}

# Root file systems, network namespaces and volumes in memory.
unmount_pods() {
    findmnt --raw --noheadings --output TARGET | { grep -E '^/(run|var/lib)/' || true; } |
        sort --reverse | xargs --no-run-if-empty umount --lazy
}

[[ -d $PRIVATE ]] || die "reboot.sh works only inside the cluster: run it through exec.sh"
case ${1:-} in
off)
    "$RIG/kubelet.sh" stop KILL
    wait_for 30 "the runtime to end" end_runtime
    wait_for 30 "the containers to end" end_containers
    unmount_pods
    [[ ! -e /sys/class/net/cni0 ]] || ip link delete cni0
    find /run -mindepth 1 -maxdepth 1 ! -path "$PRIVATE" -exec rm -rf --one-file-system {} +
    ;;
on)
    start_containerd
    ;;
*)
    die "usage: reboot.sh off | on"
    ;;
esac
