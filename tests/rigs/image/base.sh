#!/bin/bash
# Writes the root of a stand-in for python:3.13-slim-trixie, so that no registry is needed.
#   base.sh FOLDER
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cluster/common.sh"

mirror=$(debian_mirror)
[[ $mirror ]] || die "apt has no source for Debian 12 (bookworm main) to take a mirror from"
# Like the real one, it has neither documents nor bytecode. It forgets this machine's mirror.
# shellcheck disable=SC2016 # mmdebstrap's shell expands these.
exec unshare --mount mmdebstrap --quiet --mode=root --variant=apt --include=python3-venv \
    --aptopt='APT::Sandbox::User "root"' --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*' \
    --customize-hook='find "$1/usr" -name "*.pyc" -delete' \
    --customize-hook=': >"$1/etc/apt/sources.list"' \
    --keyring=/usr/share/keyrings/debian-archive-keyring.gpg trixie "$1" "deb $mirror trixie main"
