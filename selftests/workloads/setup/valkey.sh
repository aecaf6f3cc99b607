#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Debian's Valkey is built without RDMA, so build its source with it.
set -eu
cd "$(mktemp -d)"
sed -n '1s/^deb /deb-src /p' /etc/apt/sources.list >/etc/apt/sources.list.d/source.list
apt-get update --error-on=any
apt-get source --download-only valkey
tar -xf valkey_*.orig.tar.* --strip-components=1 --no-same-owner
make -j"$(nproc)" BUILD_RDMA=yes MALLOC=libc OPTIMIZATION=-O0 install
rm -r "$PWD"
