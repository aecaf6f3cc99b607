#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The guest's first process: lays a writable overlay on the shared root, then
# becomes the agent. This directory is /mnt in the shared root.
set -e
export PATH=/usr/sbin:/usr/bin
mount -n -t tmpfs tmpfs /run
mkdir /run/upper /run/work /run/root
mount -n -t overlay -o lowerdir=/,upperdir=/run/upper,workdir=/run/work overlay /run/root
cd /run/root
pivot_root . media
mount -n -a -T /mnt/fstab -O noX-optional
# The smoke tests' kernel lacks some of these.
mount -n -a -T /mnt/fstab -O X-optional || true
exec python3 -I -S -B /mnt/agent.py
