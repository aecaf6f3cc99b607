#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""UCX: ucx_perftest over rc_verbs and ud_verbs, pinned and on demand.

ucx_perftest does not look at its data; mpi.py checks the same transports.

ferrule-run: timeout=300
ferrule-run: module="local_copy=0" timeout=300 only=full
ferrule-run: module="check=1" timeout=600 only=full
ferrule-run: module="check=1 local_copy=0" timeout=600 only=full
"""

import tempfile
from functools import partial

import ktap
from commands import Process, run
from settings import ADDRESS, LONG

from lib import traffic, ucp

CONTROL_PORT = 13337
# With any other input, ucx_perftest expects to have been started by mpirun.
ON_A_TERMINAL = ["sh", "-c", 'exec "$@" </dev/ptmx', "sh"]
ITERATIONS = 100 if LONG else 10
TESTS = [("tag_bw", 300001), ("ucp_put_bw", 65537), ("ucp_get", 65537)]
if LONG:
    TESTS += [("tag_lat", 8), ("ucp_am_bw", 9000), ("stream_bw", 20001), ("ucp_fadd", 8)]


def perftest(transport, on_demand):
    env = ucp.environment(transport, on_demand)
    size = ITERATIONS * sum(length for _, length in TESTS)
    with tempfile.NamedTemporaryFile("w") as batch:
        batch.writelines(f"{test} -t {test} -s {length}\n" for test, length in TESTS)
        batch.flush()
        command = [
            *ON_A_TERMINAL,
            "ucx_perftest",
            "-b",
            batch.name,
            "-n",
            ITERATIONS,
            "-w",
            1,
            "-f",
        ]
        carried = traffic.carried(size, on_demand=on_demand, known=ucp.LATE_DATAGRAM)
        with carried, Process(command, env=env) as server:
            server.wait_listening(CONTROL_PORT)
            output = run([*command, ADDRESS], env=env) + server.wait()
    ktap.check("UCX  ERROR" not in output, output)
    for test, _ in TESTS:
        ktap.contains(output, test)


ktap.main(
    (f"{transport}_{memory}", partial(perftest, transport, memory == "odp"))
    for transport in ucp.TRANSPORTS
    for memory in ("pinned", "odp")
)
