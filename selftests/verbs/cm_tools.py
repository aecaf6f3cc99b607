#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The example programs of librdmacm run unchanged.

ferrule-run:
ferrule-run: module="local_copy=0"
"""

from functools import partial

import ktap
from commands import Process, run
from settings import ADDRESS, NETDEV

from lib import stock

GROUP = "239.1.2.3"


def both_ends(server: str, client: str, says: str) -> None:
    """Run a server and its client, whose output must hold `says`."""
    with stock.moving_data():
        ktap.contains(stock.over_cm(server, client), says)


def mckey() -> None:
    """The receiver ends only when every message has reached it."""
    command = f"stdbuf -oL mckey -m {GROUP} -b {ADDRESS} -C 20 -S 1000"
    with Process(command) as receiver:
        receiver.wait_until(
            lambda: GROUP in run(f"ip maddress show dev {NETDEV}"), "the group to be joined"
        )
        run(f"{command} -s")
        ktap.contains(receiver.wait(), "data transfers complete")


RPING = f"rping -a {ADDRESS} -C 10 -S 60000 -V"
DONE = "data transfers complete"

ktap.main(
    [
        ("rping", partial(both_ends, f"{RPING} -s", f"{RPING} -c -v", "rdma-ping-9:")),
        (
            "rping with its own QP",
            partial(both_ends, f"{RPING} -s -q", f"{RPING} -c -v -q", "rdma-ping-9:"),
        ),
        ("ucmatose", partial(both_ends, "ucmatose -c 4", f"ucmatose -c 4 -s {ADDRESS}", DONE)),
        ("udaddy", partial(both_ends, "udaddy", f"udaddy -s {ADDRESS}", DONE)),
        mckey,
    ]
)
