# Settings and small functions that the scripts of the cluster rig share.
# shellcheck shell=bash disable=SC2034
set -euo pipefail

RIG=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
CACHE=$(readlink -m "${DEVHERD_RIG_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/devherd-rigs}")
K8S_VERSION=${K8S_VERSION:-1.34.3}
KUBERNETES=$CACHE/kubernetes-$K8S_VERSION
RUNTIME=$CACHE/cluster-runtime

# The folder of one cluster: its logs, its list of cgroups and links to its programs.
STATE=${DEVHERD_TEST_CLUSTER:-}

# These exist only inside the cluster's namespaces.
NODE_IP=203.0.113.1
API_SERVICE_IP=10.96.0.1
PRIVATE=/run/rig

die() {
    echo "cluster rig: $*" >&2
    exit 1
}

need_state() {
    [[ -d $STATE/log ]] || die "set DEVHERD_TEST_CLUSTER to the folder that up.sh printed"
}

new_state() {
    STATE=$(readlink -f "$(mktemp -d -t devherd-cluster.XXXXXXXX)")
    mkdir "$STATE/log"
    export DEVHERD_TEST_CLUSTER=$STATE
}

check_machine() {
    ((EUID == 0)) || die "needs root, to make namespaces and cgroups"
    grep -q '^[0-9]*:devices:' /proc/self/cgroup ||
        die "needs cgroup v1, and this machine has cgroup v2"
    [[ -f $KUBERNETES/installed && -f $RUNTIME/installed ]] ||
        die "Kubernetes $K8S_VERSION is not installed: run $RIG/install.sh"
    local folder
    for folder in "$PWD" "$RIG" "$CACHE" "${TMPDIR:-/tmp}"; do
        case $(readlink -f "$folder")/ in
        /var/lib/* | /var/log/* | /run/* | /dev/*)
            die "cannot use $folder: the cluster has its own /var/lib, /var/log, /run and /dev"
            ;;
        esac
    done
}

debian_mirror() {
    # shellcheck disable=SC2016 # apt expands these itself.
    apt-get indextargets --no-release-info --format '$(REPO_URI)' \
        'Release: bookworm' 'Component: main' 'Identifier: Packages' | sed -n 1p
}

# wait_for SECONDS WHAT COMMAND...
wait_for() {
    local limit=$1 what=$2 deadline=$((SECONDS + $1)) output
    shift 2
    until output=$("$@" 2>&1); do
        ((SECONDS < deadline)) || die "waited $limit s for $what${output:+: $output}"
        sleep 0.1
    done
}

gone() {
    ! kill -0 "$1" 2>/dev/null
}

# start_daemon NAME ARGUMENT...
# The environment is emptied so that the caller's proxy settings cannot divert cluster traffic.
start_daemon() {
    setsid env -i --default-signal PATH="$STATE/bin:/usr/sbin:/usr/bin:/sbin:/bin" "$@" \
        </dev/null >>"$STATE/log/$1.log" 2>&1 &
    echo $! >"$PRIVATE/$1.pid"
}

start_containerd() {
    start_daemon containerd --config "$RIG/config/containerd.toml"
    wait_for 60 containerd ctr version
}

# Kills what is in it, and fails until that has gone.
remove_cgroup() {
    [[ -d $1 ]] || return 0
    find "$1" -name cgroup.procs -print0 | xargs --null cat |
        xargs --no-run-if-empty kill -KILL
    # runc freezes a container while it updates it, and a frozen process cannot die.
    find "$1" -name freezer.state -exec tee {} + <<<THAWED >/dev/null
    find "$1" -depth -type d -exec rmdir {} +
}
