#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""rdma-core's and perftest's own programs in their on-demand modes.

ferrule-run:
ferrule-run: module="local_copy=0" only=full
"""

import functools

import ktap
import links

# Each program, and the counter which proves that it did not fall back to pinning.
PROGRAMS = {
    "ibv_rc_pingpong -c -n 50 -s 20000 -o": "page_faults",
    "ibv_rc_pingpong -c -n 50 -s 20000 -o -O": "page_faults",
    "ibv_rc_pingpong -c -n 50 -s 20000 -o -P": "page_prefetch",
    "ib_write_bw -F -n 50 --odp": "page_faults",
    "ib_read_bw -F -n 50 --odp": "page_faults",
    "ib_send_bw -F -n 50 --odp": "page_faults",
}


def passes(program, counter):
    ktap.check(links.counts_of(program)[counter] > 0, f"{counter} did not move")


ktap.main((name, functools.partial(passes, name, counter)) for name, counter in PROGRAMS.items())
