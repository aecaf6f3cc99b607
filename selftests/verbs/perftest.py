#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Every perftest and pingpong program runs on each transport that it supports.

Each start of perftest spends a second on timing the CPU. So the short form
gives each path every other command, and the long form runs all on both.

ferrule-run: timeout=600
ferrule-run: module="local_copy=0" timeout=600
ferrule-run: module="check=1" timeout=1200 only=full
ferrule-run: module="check=1 local_copy=0" timeout=1200 only=full
"""

import re
from functools import partial

import driver
import ktap
import links
from settings import ADDRESS, DEVICE, LONG

from lib import stock

ITERATIONS = 20
TRANSPORTS = {"send": "RC UC UD", "write": "RC UC", "read": "RC", "atomic": "RC"}
# How the CM answers a connected and a datagram client for a port that nobody listens on.
NO_LISTENER = r"RDMA_CM_EVENT_(REJECTED; error: 8|UNREACHABLE; error: 1)\."

PERFTEST = [
    f"ib_{verb}_{kind} -c {transport}"
    for verb, transports in TRANSPORTS.items()
    for transport in transports.split()
    for kind in ("bw", "lat")
]
PERFTEST += ["ib_send_lat -R", "ib_write_bw -R", "ib_read_bw -R", "ib_atomic_lat -R"]
MORE_PERFTEST = [
    *("ib_send_bw -R", "ib_write_lat -R", "ib_read_lat -R", "ib_atomic_bw -R"),
    *("ib_send_bw -c UD -R", "ib_send_bw --use-srq", "ib_send_lat -e", "ib_write_bw -b -q 4"),
    *("ib_write_lat --write_with_imm", "ib_atomic_bw -A CMP_AND_SWAP", "ib_send_lat -I 64"),
]
PINGPONG = [
    *("ibv_rc_pingpong", "ibv_rc_pingpong -e", "ibv_rc_pingpong -N"),
    *("ibv_uc_pingpong", "ibv_ud_pingpong", "ibv_srq_pingpong -q 4"),
]


def over_cm(command: str, tries: int = 3) -> str:
    """perftest listens a second time only after it has told the client to connect.

    If the host stalls the server just then, the client is turned away, and its retry crashes.
    """
    try:
        with stock.moving_data():
            return stock.over_cm(f"{command} -d {DEVICE}", f"{command} -d {DEVICE} {ADDRESS}")
    except ktap.Failure as failure:
        if tries == 1 or not re.search(NO_LISTENER, str(failure)):
            raise
    ktap.note(f"{command}: the server was not listening yet")
    return over_cm(command, tries - 1)


def perftest(command: str) -> None:
    """The table of results has a row for all the iterations."""
    command += f" -F -n {ITERATIONS}"
    if " -R" in command:
        output = over_cm(command)
    else:
        with stock.moving_data():
            output = links.client_server(command)
    ktap.check(re.search(r"^ *\d+ +\d+0 +\d+\.\d+", output, re.M), f"no result in:\n{output}")


def pingpong(command: str) -> None:
    """With the program's own check of the data."""
    with stock.moving_data():
        output = links.client_server(f"{command} -c -n {ITERATIONS}")
    ktap.contains(output, f"{ITERATIONS} iters")


def share(commands: list[str]) -> list[str]:
    """The commands for this run."""
    return commands if LONG else commands[int(driver.parameter("local_copy")) :: 2]


ktap.main(
    [(c, partial(perftest, c)) for c in share(PERFTEST) + (MORE_PERFTEST if LONG else [])]
    + [(c, partial(pingpong, c)) for c in share(PINGPONG)]
)
