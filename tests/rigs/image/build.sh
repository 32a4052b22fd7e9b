#!/bin/bash
# Builds deploy/Dockerfile, and prints the path of a docker-archive of localhost/devherd:0.1.0.
# An archive of the same sources is reused, and that works inside the cluster, with no network.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cluster/common.sh"

IMAGE=localhost/devherd:0.1.0
BASE=localhost/stand-in-base
IMAGES=$CACHE/image
cd "$RIG/../../.." || exit

# Its store is apart from the machine's own, and its mounts end with it.
buildah() {
    unshare --mount buildah --root "$IMAGES/store" --runroot "$IMAGES/run" "$@"
}

sources_digest() {
    # shellcheck disable=SC2046 # Some of these are patterns.
    find deploy/Dockerfile .dockerignore tests/rigs/image/*.sh $(sed -n 's/^!//p' .dockerignore) \
        -type f -not -path '*/__pycache__/*' -print0 |
        LC_ALL=C sort --zero-terminated | xargs --null sha256sum | sha256sum | cut -c-16
}

make_base() {
    tests/rigs/image/base.sh "$work/root"
    printf 'FROM scratch\nCOPY . /\nENV PATH=%s\n' \
        /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin >"$work/Dockerfile"
    buildah build --quiet --isolation chroot --file "$work/Dockerfile" --tag "$base" "$work/root"
}

# The build's pip gets this machine's index and certificates, through a mount that no layer keeps.
configure_pip() {
    local settings index certificates
    settings=$(.venv/bin/pip config list)
    index=$(sed -n "s/^[^=]*\.index-url='\(.*\)'$/\1/p" <<<"$settings" | sed -n 1p)
    certificates=$(sed -n "s/^[^=]*\.cert='\(.*\)'$/\1/p" <<<"$settings" | sed -n 1p)
    mkdir "$work/pip"
    cp "${certificates:-/etc/ssl/certs/ca-certificates.crt}" "$work/pip/ca.crt"
    printf '%s\n' '[global]' 'cert = /etc/xdg/pip/ca.crt' "${index:+index-url = $index}" \
        >"$work/pip/pip.conf"
}

build() {
    scripts/need-packages buildah mmdebstrap
    work=$(mktemp -d "$IMAGES/work.XXXXXX")
    trap 'rm -rf --one-file-system "$work"' EXIT
    base=$BASE:$(sha256sum <tests/rigs/image/base.sh | cut -c-16)
    buildah inspect --type image "$base" &>/dev/null || make_base
    configure_pip
    buildah build --isolation chroot --pull-never --layers --build-arg "BASE=$base" \
        --volume "$work/pip:/etc/xdg/pip:ro" --file deploy/Dockerfile --tag "$IMAGE" .
    buildah push --quiet "$IMAGE" "docker-archive:$work/image.tar:$IMAGE"
    find "$IMAGES" -maxdepth 1 -name '*.tar' -mtime +0 -delete
    mv "$work/image.tar" "$archive"
}

archive=$IMAGES/$(sources_digest).tar
if [[ ! -f $archive ]]; then
    ((EUID == 0)) || die "needs root, to build an image"
    mkdir -p "$IMAGES"
    exec {lock}>"$IMAGES/lock"
    flock "$lock"
    [[ -f $archive ]] || build >&2
fi
echo "$archive"
