#!/bin/bash
# Starts or stops the kubelet, from inside the cluster. Containers keep running meanwhile.
#   kubelet.sh start
#   kubelet.sh stop [SIGNAL]
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

running() {
    [[ -f $PRIVATE/kubelet.pid ]] && ! gone "$(<"$PRIVATE/kubelet.pid")"
}

stopped() {
    ! running
}

[[ -d $PRIVATE ]] || die "kubelet.sh works only inside the cluster: run it through exec.sh"
case ${1:-} in
start)
    running || start_daemon kubelet --config "$PRIVATE/kubelet.yaml" \
        --kubeconfig "$PRIVATE/kubeconfig" --node-ip "$NODE_IP" -v 3
    ;;
stop)
    stopped || kill "-${2:-TERM}" "$(<"$PRIVATE/kubelet.pid")"
    wait_for 30 "the kubelet to stop" stopped
    rm -f "$PRIVATE/kubelet.pid"
    ;;
*)
    die "usage: kubelet.sh start | stop [SIGNAL]"
    ;;
esac
