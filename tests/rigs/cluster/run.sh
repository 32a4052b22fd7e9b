#!/bin/bash
# Runs a command inside a new one-node Kubernetes, ends the cluster and exits as the command did.
#   run.sh COMMAND...
# Run install.sh first, with the same K8S_VERSION. To debug by hand, see up.sh.
# shellcheck source-path=SCRIPTDIR disable=SC2317 # It takes trap handlers for dead code.
source "$(dirname "$0")/common.sh"

# Loop devices belong to the whole machine, so the command gets time to remove its own.
# It is sent SIGINT whatever we received: on other signals pytest skips its teardown.
interrupt_command() {
    local group
    group=$(pgrep --parent "$runner") || return 0
    kill -INT -- "-$group" || return 0
    (wait_for 20 "the command to stop" gone "$group") || true
}

finish() {
    local status=$?
    trap '' HUP INT TERM
    [[ ! $runner ]] || interrupt_command
    "$RIG/down.sh" || ((status)) || status=1
    kill -- "-$guard" || true
    if ((status)); then
        echo "cluster rig: the logs are in $STATE/log" >&2
    else
        rm -rf "$STATE"
    fi
    exit "$status"
}

(($#)) || die "usage: run.sh COMMAND..."
check_machine
new_state

# No trap sees SIGKILL, so another process stands by to end the cluster.
# shellcheck disable=SC2016 # The inner shell expands these.
setsid bash -c 'tail --pid "$1" --follow /dev/null; exec "$2"' guard $$ "$RIG/down.sh" \
    >"$STATE/log/guard.log" 2>&1 &
guard=$!
runner=
trap finish EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

"$RIG/up.sh" --for-run

# In the background, because bash delays traps until a foreground command ends. In a session of its
# own, so that Ctrl-C reaches the command once, through us.
setsid env --default-signal=INT,QUIT "$RIG/exec.sh" setsid "$@" <&0 &
runner=$!
status=0
wait "$runner" || status=$?
runner=
exit "$status"
