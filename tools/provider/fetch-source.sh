#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Usage: fetch-source.sh DIRECTORY
# Unpacks the source of the installed libibverbs there, from the archive that
# Debian's package came from. Apt checks its hash. It needs no privileges.
set -eu
[ ! -e "$1" ] || { echo "$0: $1 exists already" >&2; exit 1; }
target=$(realpath -m "$1")
mkdir -p "${target%/*}"
scratch=$(mktemp -d "$target.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

version=$(dpkg-query -W -f '${Version}\n' libibverbs1 | head -n 1)
apt-cache madison libibverbs1 |
	awk -v version="$version" '$3 == version { sub("/", " ", $6); print "deb-src", $5, $6 }' |
	sort -u >sources.list
if [ ! -s sources.list ]; then
	echo "$0: apt's lists lack the installed libibverbs1 $version: update and upgrade it" >&2
	exit 1
fi

# Lists of its own leave the system's as they are.
mkdir -p lists/partial source
set -- -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=- \
	-o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD/lists" -o APT::Sandbox::User="$(id -un)"
apt-get "$@" update --error-on=any
apt-get "$@" source --download-only --tar-only "rdma-core=$version"
tar -xf rdma-core_*.orig.tar.*z -C source --strip-components=1 --no-same-owner
mv source "$target"
