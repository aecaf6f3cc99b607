# SPDX-License-Identifier: GPL-2.0
"""Bandwidth, latency and message rate, from stock perftest."""

import contextlib
import re
from dataclasses import dataclass

from commands import Process, run
from ktap import Failure, check
from links import PINGPONG_PORT, End

from lib.results import Sample
from lib.stage import Stage, netdev_bytes

MIB = 1 << 20
TIMEOUT = 60

# Columns of perftest's result line.
BANDWIDTH, MESSAGE_RATE, TYPICAL_LATENCY = 3, 4, 4


@dataclass(frozen=True)
class Test:
    """A perftest command, and how to read its result."""

    command: str
    size: int
    # The count for the first repeat, which later repeats scale from.
    iterations: int
    unit: str

    def read(self, output: str) -> tuple[float, float]:
        """The figure in `unit`, and the iterations made in a second."""
        line = re.search(rf"^\s*{self.size}\s+\d+\s+\d.*$", output, re.MULTILINE)
        if not line:
            raise Failure(f"no result from {self.command}:\n{output}")
        columns = [float(word) for word in line.group().split()]
        if self.unit == "us":
            # An iteration is a round trip, and the figure is half of one.
            return columns[TYPICAL_LATENCY], 1e6 / 2 / columns[TYPICAL_LATENCY]
        if self.unit == "MiB/s":
            return columns[BANDWIDTH], columns[BANDWIDTH] * MIB / self.size
        return columns[MESSAGE_RATE] * 1e3, columns[MESSAGE_RATE] * 1e6


TESTS = {
    "write_bw": Test("ib_write_bw --noPeak -t 16 -Q 1", MIB, 48, "MiB/s"),
    "read_bw": Test("ib_read_bw --noPeak -t 16 -Q 1", MIB, 48, "MiB/s"),
    "write_lat": Test("ib_write_lat", 8, 1000, "us"),
    "write_rate": Test("ib_write_bw --noPeak", 8, 10000, "k/s"),
}

CHECKED = [(path, n) for path in ("local", "wire") for n in ("write_bw", "read_bw", "write_lat")]

_pace: dict[tuple[str, str], float] = {}


def _exchange(command: str, driver: str, server: End, client: End) -> str:
    if driver == "siw":
        # iWARP connects only through the connection manager, which siw serves over TCP.
        command += " -R"
        serve = f"{command} --bind_source_ip {server.address}"
    else:
        command += f" -x {server.gid_index}"
        serve = command
    with Process(f"{serve} -d {server.device}", ns=server.ns) as process:
        process.wait_listening(PINGPONG_PORT)
        output = run(
            f"{command} -d {client.device} {server.address}", ns=client.ns, timeout=TIMEOUT
        )
        process.wait(TIMEOUT)
    return output


def measure(path: str, name: str, stage: Stage, driver: str, prefix: str = "") -> list[Sample]:
    """Run TESTS[name] within one device (path "local") or across veth ("wire")."""
    test, label = TESTS[name], f"{prefix}{path}.{name}"
    server, other = stage.ends(driver)
    client = other if path == "wire" else server
    # The drivers differ too much in speed for one count to suit them all.
    iterations = max(test.iterations, int(_pace.get((label, driver), 0) * stage.seconds))

    before = netdev_bytes(server)
    command = f"{test.command} -F -s {test.size} -n {iterations}"
    value, _pace[label, driver] = test.read(_exchange(command, driver, server, client))
    crossed = netdev_bytes(server) - before
    check(
        (crossed >= iterations * test.size) == (path == "wire"),
        f"{label} took the wrong path: {crossed} bytes crossed the link",
    )
    return [Sample(label, driver, value, test.unit)]


def measure_checked(path: str, name: str, stage: Stage, driver: str) -> list[Sample]:
    """The same with Ferrule's links in the checking mode, and other drivers as they are."""
    with contextlib.ExitStack() as stack:
        for end in stage.ends(driver) if driver == "ferrule" else ():
            switch = f"sysctl net.ferrule.{end.device}.check"
            run(f"{switch}=1", ns=end.ns)
            stack.callback(run, f"{switch}=0", ns=end.ns)
        return measure(path, name, stage, driver, "check.")
