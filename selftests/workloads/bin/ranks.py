#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A two-rank MPI program that checks every byte it receives: ranks.py ROUNDS SIZE...

Each message lives in a new mapping, which usually takes the address of the one
before. A registration cache or an on-demand region that missed the change
would send or fill the old pages.
"""

import mmap
import random
import sys

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
RANK, PEER = WORLD.rank, 1 - WORLD.rank
OFFSET = 13


def message(sender: int, number: int, size: int) -> bytes:
    """What that rank sends in that round."""
    return random.Random(f"{sender} {number} {size}").randbytes(size)


def require(condition: bool, what: str) -> None:
    """End both ranks unless the condition holds."""
    if not condition:
        print(f"rank {RANK}: wrong {what}", flush=True)
        WORLD.Abort(1)


def swap(number: int, size: int) -> None:
    """Send in both directions at once, between buffers that start inside a page."""
    guard = bytes(OFFSET)
    with (
        mmap.mmap(-1, size + 2 * OFFSET, flags=mmap.MAP_PRIVATE) as out,
        mmap.mmap(-1, size + 2 * OFFSET, flags=mmap.MAP_PRIVATE) as into,
    ):
        out[OFFSET:-OFFSET] = message(RANK, number, size)
        WORLD.Sendrecv(
            memoryview(out)[OFFSET:-OFFSET], PEER, recvbuf=memoryview(into)[OFFSET:-OFFSET]
        )
        require(into[:] == guard + message(PEER, number, size) + guard, f"{size}-byte message")


def main() -> None:
    rounds, *sizes = map(int, sys.argv[1:])
    require(WORLD.size == 2, "number of ranks")
    for size in sizes:
        for number in range(rounds):
            swap(number, size)
    require(WORLD.allreduce(RANK + 1) == 3, "sum")
    print(f"rank {RANK} verified {rounds * sum(sizes)} bytes", flush=True)


if __name__ == "__main__":
    main()
