#!/bin/bash
# Runs a command inside the cluster that DEVHERD_TEST_CLUSTER names, from the same working folder.
#   exec.sh COMMAND...
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

(($#)) || die "usage: exec.sh COMMAND..."
need_state
# The cgroup proves that the process id has not been reused.
if ! init=$(cat "$STATE/init.pid" 2>/dev/null) ||
    ! grep -qsF "/${STATE##*/}/" "/proc/$init/cgroup"; then
    die "the cluster in $STATE is not up"
fi

while read -r cgroup; do
    echo $$ >"$cgroup/node/cgroup.procs"
done <"$STATE/cgroups"

export PATH=$STATE/bin:$PATH:/usr/sbin:/sbin
export KUBECONFIG=$PRIVATE/kubeconfig KUBECACHEDIR=$PRIVATE/kubectl-cache
export CONTAINERD_NAMESPACE=k8s.io
exec nsenter --target "$init" --mount --net --pid --uts --ipc --cgroup --wdns="$PWD" -- "$@"
