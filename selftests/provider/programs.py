#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Stock programs use XRC through libferrule, whose link is none of rxe's business.

ferrule-run: provider=ferrule
ferrule-run: provider=ferrule module="local_copy=0" only=full
"""

import re
from functools import partial

import ktap
import links
from commands import Process, refused, run
from settings import LONG

PERFTEST = [f"ib_{verb}_bw" for verb in ("send", "write", "read", "atomic")]
PERFTEST += [f"ib_{verb}_lat" for verb in ("send", "write", "read", "atomic") if LONG]


def xsrq_pingpong():
    ktap.contains(links.client_server("ibv_xsrq_pingpong -n 20"), "success")


def perftest(program):
    output = links.client_server(f"{program} -c XRC -F -n 20")
    ktap.check(re.search(r"^ *\d+ +20 +\d+\.\d+", output, re.M), f"no result in:\n{output}")


def rxe_comes_and_goes():
    run("modprobe rdma_rxe")
    run("rmmod rdma_rxe")
    ktap.contains(links.client_server("ibv_rc_pingpong -c -n 5"), "5 iters")


def an_open_context_keeps_the_module_but_not_the_link():
    with links.connected() as (end, _):
        server = f"ibv_rc_pingpong -d {end.device} -g 1"
        with Process(server, ns=end.ns) as process:
            process.wait_listening(links.PINGPONG_PORT)
            ktap.contains(refused("rmmod ferrule"), "in use")
            links.delete(end.device, end.ns)


ktap.main(
    [
        xsrq_pingpong,
        *((f"{program} -c XRC", partial(perftest, program)) for program in PERFTEST),
        rxe_comes_and_goes,
        an_open_context_keeps_the_module_but_not_the_link,
    ]
)
