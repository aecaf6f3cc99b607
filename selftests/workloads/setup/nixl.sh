#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Installs NIXL without PyTorch, which only its tensors need.
set -eu
pip install --break-system-packages --no-deps --no-cache-dir nixl-cu12==1.5.2

# The wheel's own libibverbs is too old to load the system's providers, so it sees no device.
for bundled in /usr/local/lib/python3*/dist-packages/nixl_cu12.libs/libibverbs-*; do
	ln -sf /usr/lib/*-linux-gnu/libibverbs.so.1 "$bundled"
done
