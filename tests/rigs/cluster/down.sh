#!/bin/bash
# Ends the cluster that DEVHERD_TEST_CLUSTER names and leaves its logs. Safe to repeat.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

# The cgroup lists exactly the processes of this cluster, however far its start got.
# Mounts and links go with the last of them.
remove_cgroup() {
    [[ -d $1 ]] || return 0
    find "$1" -name cgroup.procs -print0 | xargs --null cat |
        xargs --no-run-if-empty kill -KILL
    # runc freezes a container while it updates it, and a frozen process cannot die.
    find "$1" -name freezer.state -exec tee {} + <<<THAWED >/dev/null
    find "$1" -depth -type d -exec rmdir {} +
}

remove_cgroups() {
    local cgroup status=0
    while read -r cgroup; do
        remove_cgroup "$cgroup" || status=1
    done <"$STATE/cgroups"
    return "$status"
}

need_state
[[ ! -f $STATE/cgroups ]] || wait_for 30 "the cluster's processes to end" remove_cgroups
