#!/bin/bash
# Ends the cluster that DEVHERD_TEST_CLUSTER names and leaves its logs. Safe to repeat.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

# The cgroup lists exactly the processes of this cluster, however far its start got.
# Mounts and links go with the last of them.
remove_cgroups() {
    local cgroup status=0
    while read -r cgroup; do
        remove_cgroup "$cgroup" || status=1
    done <"$STATE/cgroups"
    return "$status"
}

need_state
[[ ! -f $STATE/cgroups ]] || wait_for 30 "the cluster's processes to end" remove_cgroups
