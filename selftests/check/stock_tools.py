#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Stock programs work in the checking mode, and get no finding.

The short form gives each path every other command, and the long form runs all on both.

ferrule-run: module="check=1" timeout=900
ferrule-run: module="check=1 local_copy=0" timeout=900
"""

from functools import partial

import driver
import findings
import ktap
import links
from commands import Process, run
from settings import ADDRESS, LONG

COMMANDS = [
    *("ibv_rc_pingpong -c -n 10", "ibv_rc_pingpong -c -e -N -n 10"),
    *("ib_write_bw -F -n 300 -s 4096", "ib_read_bw -F -n 300 -s 4096 -q 2"),
    *("ib_send_lat -F -n 10", "ib_write_lat -F -n 10 -s 1024"),
]
MORE = [
    *("ibv_uc_pingpong -c -n 10", "ibv_ud_pingpong -c -n 10", "ibv_srq_pingpong -c -q 4 -n 10"),
    *("ib_send_bw -F -n 300 -s 4096", "ib_send_bw -F -n 300 -c UD", "ib_atomic_bw -F -n 300"),
    *("ib_write_bw -F -n 300 -b -q 2", "ib_read_lat -F -n 10", "ib_atomic_lat -F -n 10"),
    *("ib_send_lat -F -n 10 -e", "ib_write_bw -F -n 300 --odp", "ib_write_bw -F -n 320 -l 16"),
]


def rping():
    with Process(f"rping -s -a {ADDRESS} -C 5") as server:
        server.wait_until(lambda: "LISTEN" in run("rdma resource show cm_id"), "a listener")
        ktap.contains(run(f"rping -c -a {ADDRESS} -C 5 -V -v"), "rdma-ping-4")
        server.wait()


def without_finding(work):
    with findings.none():
        work()


chosen = COMMANDS + MORE if LONG else COMMANDS[int(driver.parameter("local_copy")) :: 2]
ktap.main(
    [(c, partial(without_finding, partial(links.client_server, c))) for c in chosen]
    + [("rping", partial(without_finding, rping))]
)
