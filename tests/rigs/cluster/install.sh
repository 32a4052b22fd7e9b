#!/bin/bash
# Installs what the cluster needs on Debian 12. Safe to repeat.
#   K8S_VERSION        the Kubernetes to take from conda-forge, such as 1.30.3 or 1.33.4
#   DEVHERD_RIG_CACHE  the folder for everything that is not a system package
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

install_kubernetes() {
    command -v micromamba >/dev/null ||
        die "micromamba is missing: it installs Kubernetes $K8S_VERSION from conda-forge"
    rm -rf "$KUBERNETES"
    micromamba create --quiet --yes --prefix "$KUBERNETES" --channel conda-forge \
        kubernetes-{client,node,server}"==$K8S_VERSION"
    touch "$KUBERNETES/installed"
}

# Unpacked, not installed: these packages would start system services, and containerd comes from
# the next Debian release because Debian 12's is too old for CDI.
install_runtime() {
    local mirror apt=$RUNTIME/apt package
    mirror=$(debian_mirror)
    [[ $mirror ]] || die "apt has no source for Debian 12 (bookworm main) to take a mirror from"
    rm -rf "$RUNTIME"
    mkdir -p "$apt/lists/partial"
    printf 'deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s %s main\n' \
        "$mirror" bookworm "$mirror" trixie >"$apt/sources.list"
    local options=(
        -qq -o Dir::Etc::sourcelist="$apt/sources.list" -o Dir::Etc::sourceparts=-
        -o Dir::State::lists="$apt/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$apt"
        -o Acquire::Languages=none
        # apt's own user cannot enter root's home, where the cache usually is.
        -o APT::Sandbox::User=root
    )
    apt-get "${options[@]}" update
    (cd "$apt" && apt-get "${options[@]}" download \
        containerd/trixie etcd-server/bookworm containernetworking-plugins/bookworm)
    for package in "$apt"/*.deb; do
        dpkg --extract "$package" "$RUNTIME"
    done
    rm -rf "$apt"
    touch "$RUNTIME/installed"
}

mkdir -p "$CACHE"
exec {lock}>"$CACHE/cluster.lock"
flock "$lock"
"$RIG/../../../scripts/need-packages" \
    busybox-static debian-archive-keyring iproute2 iptables openssl procps runc udev
[[ -f $KUBERNETES/installed ]] || install_kubernetes
[[ -f $RUNTIME/installed ]] || install_runtime
