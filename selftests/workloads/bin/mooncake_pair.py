#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Two Mooncake engines that write and read each other: mooncake_pair.py ADDRESS DEVICE SIZE..."""

import ctypes
import mmap
import random
import sys

from mooncake.engine import TransferEngine


def require(condition, what):
    if not condition:
        sys.exit(f"{what} failed")


def engine(address, device, size):
    made = TransferEngine()
    require(made.initialize(address, "P2PHANDSHAKE", "rdma", device) == 0, "initialize")
    # Its own allocator would pin 2 GiB.
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    require(made.register_memory(start, size) == 0, "registering")
    return made, memory, start


def main():
    address, device, *words = sys.argv[1:]
    sizes = list(map(int, words))
    (near, local, here), (far, remote, there) = (
        engine(address, device, max(sizes)) for _ in range(2)
    )
    peer = f"{address}:{far.get_rpc_port()}"
    for size in sizes:
        for what, transfer, source in (
            ("a write", near.transfer_sync_write, local),
            ("a read", near.transfer_sync_read, remote),
        ):
            source[:size] = data = random.Random(f"{what} {size}").randbytes(size)
            require(transfer(peer, here, there, size) == 0, what)
            require(local[:size] == remote[:size] == data, f"comparing {what}")
    print(f"verified {2 * sum(sizes)} bytes")


main()
