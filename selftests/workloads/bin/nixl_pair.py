#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Two NIXL agents that write and read each other: nixl_pair.py SIZE..."""

import ctypes
import mmap
import random
import sys
import time

from nixl_cu12 import nixl_agent


def agent(name, size):
    made, memory = nixl_agent(name), mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    made.register_memory([(address, size, 0, "")], "DRAM")
    return made, memory, address


def main():
    sizes = list(map(int, sys.argv[1:]))
    (near, local, here), (far, remote, there) = (agent(n, max(sizes)) for n in ("near", "far"))
    peer = near.add_remote_agent(far.get_agent_metadata())
    for size in sizes:
        lists = [near.get_xfer_descs([(at, size, 0)], "DRAM") for at in (here, there)]
        for operation, source in (("WRITE", local), ("READ", remote)):
            source[:size] = data = random.Random(f"{operation} {size}").randbytes(size)
            request = near.initialize_xfer(operation, *lists, peer)
            state = near.transfer(request)
            while state == "PROC":
                time.sleep(0.01)
                state = near.check_xfer_state(request)
            if state != "DONE" or not local[:size] == remote[:size] == data:
                sys.exit(f"a {operation} of {size} bytes ended as {state}, or with wrong data")
            request.release()
    print(f"verified {2 * sum(sizes)} bytes")


main()
