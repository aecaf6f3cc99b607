# SPDX-License-Identifier: GPL-2.0
"""Running stock programs at both ends of one device."""

import contextlib
from collections.abc import Iterator

import counters
import driver
import findings
import ktap
from commands import Process, run


@contextlib.contextmanager
def moving_data() -> Iterator[None]:
    """Fail unless the block's traffic takes the path that local_copy selects, and only that.

    In the checking mode, a finding fails it too.
    """
    before = counters.read()
    with findings.none():
        yield
    moved = counters.since(before)
    local = driver.parameter("local_copy") == "1"
    ktap.equal(moved["local_messages"] > 0, local, "use of the local path")
    ktap.equal(moved["sent_pkts"] > 0, not local, "use of the wire")


def over_cm(server: str, client: str) -> str:
    """Start the client once the server listens in rdma_cm; return the client's output."""
    with Process(server) as process:
        process.wait_until(lambda: "LISTEN" in run("rdma resource show cm_id"), "a listener")
        output = run(client)
        process.wait()
    return output
