#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""libfabric's verbs provider: fi_pingpong, which checks its data, pinned and on demand.

ferrule-run: timeout=300
ferrule-run: module="local_copy=0" timeout=300 only=full
ferrule-run: module="check=1" timeout=600 only=full
ferrule-run: module="check=1 local_copy=0" timeout=600 only=full
"""

from functools import partial

import ktap
from commands import Process, run
from settings import ADDRESS, DEVICE, LONG

from lib import traffic

CONTROL_PORT = 47592
PROVIDERS = {"msg": "verbs", "rdm": "verbs;ofi_rxm"}
# Reliable datagrams go inline, then through bounce buffers, then by RDMA READ.
SIZES = (61, 20001, 300001) if LONG else (300001,)
ITERATIONS = 20 if LONG else 4
# Neither end waits for the other to finish, and rxm cancels a last send that it has not polled
# when it sees the peer leave. This has it look for that once a second.
LATE_DISCONNECTS = {"FI_OFI_RXM_CM_PROGRESS_INTERVAL": "1000000"}


def pingpong(endpoint, on_demand, size):
    command = ["fi_pingpong", "-p", PROVIDERS[endpoint], "-e", endpoint, "-d", DEVICE]
    command += ["-c", "-S", size, "-I", ITERATIONS]
    env = {"FI_VERBS_USE_ODP": str(int(on_demand)), **LATE_DISCONNECTS}
    with traffic.carried(2 * size * ITERATIONS, on_demand=on_demand):
        with Process(command, env=env) as server:
            server.wait_listening(CONTROL_PORT)
            output = run([*command, ADDRESS], env=env) + server.wait()
    ktap.equal(output.count(f" ={ITERATIONS} "), 2, f"ends that saw every reply in:\n{output}")


ktap.main(
    (f"{endpoint}_{memory}_{size}", partial(pingpong, endpoint, memory == "odp", size))
    for endpoint in PROVIDERS
    for memory in ("pinned", "odp")
    for size in SIZES
)
