#!/bin/bash
# Starts a one-node Kubernetes in namespaces of its own and prints its state folder. By hand:
#   export DEVHERD_TEST_CLUSTER=$(tests/rigs/cluster/up.sh)
#   tests/rigs/cluster/exec.sh kubectl get nodes
#   tests/rigs/cluster/down.sh
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

link_programs() {
    mkdir "$STATE/bin"
    ln -s "$KUBERNETES"/bin/kube* "$RUNTIME"/usr/bin/* "$STATE/bin/"
    ln -s "$RUNTIME/usr/lib/cni" "$STATE/cni"
}

make_cgroup() {
    local setting
    mkdir "$1"
    # A new cpuset accepts no process until it has both.
    for setting in cpuset.cpus cpuset.mems; do
        [[ ! -f $1/$setting ]] || cat "$1/../$setting" >"$1/$setting"
    done
}

# Children of the cgroups that we are in, so that the machine's limits still apply.
make_cgroups() {
    local cgroup
    awk -F: -v name="${STATE##*/}" \
        '$2 { sub("name=", "", $2); print "/sys/fs/cgroup/" $2 $3 "/" name }' \
        /proc/self/cgroup >"$STATE/cgroups"
    while read -r cgroup; do
        make_cgroup "$cgroup"
        make_cgroup "$cgroup/node"
    done <"$STATE/cgroups"
}

make_namespaces() {
    (
        # A cgroup namespace is rooted where its creator is.
        while read -r cgroup; do
            echo "$BASHPID" >"$cgroup/cgroup.procs"
        done <"$STATE/cgroups"
        exec setsid unshare --mount --net --pid --uts --ipc --cgroup \
            --fork --kill-child --mount-proc "$RIG/init.sh"
    ) </dev/null >"$STATE/log/init.log" 2>&1 &
    wait_for 30 "the namespaces (see init.log)" test -f "$STATE/isolated"
    pgrep --parent $! >"$STATE/init.pid"
}

if [[ ${1:-} == --for-run ]]; then
    # run.sh has made the folder and will clean up.
    need_state
else
    check_machine
    new_state
    echo "$STATE"
    trap '"$RIG/down.sh"; die "the logs are in $STATE/log"' EXIT
fi
link_programs
make_cgroups
make_namespaces
"$RIG/exec.sh" "$RIG/boot.sh" >&2
trap - EXIT
