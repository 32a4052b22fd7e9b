#!/bin/bash
# Installs Kubernetes if need be, and runs pytest inside a new cluster.
#   test.sh PYTEST_ARGUMENT...
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

"$RIG/install.sh"
# Status 5 means no tests: a choice made with PYTEST_ADDOPTS may leave one of the clusters none.
# shellcheck disable=SC2016 # The inner shell expands these.
exec "$RIG/run.sh" bash -c '"$@" || { status=$?; ((status == 5)) || exit $status; }' pytest \
    "$RIG/../../../.venv/bin/pytest" "$@"
