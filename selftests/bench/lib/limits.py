# SPDX-License-Identifier: GPL-2.0
"""What the machine can do without RDMA."""

import contextlib
from collections.abc import Iterator

from lib import slices
from lib.programs import BIN, kernel_module
from lib.results import Sample
from lib.slices import Slice, Subject
from lib.stage import KERNEL, STOCK, Stage

_UDP_UNITS = {"latency": "us", "plain": "MiB/s", "offloaded": "MiB/s"}


@contextlib.contextmanager
def memcpy() -> Iterator[Slice]:
    """The kernel's own 1 MiB copy."""
    with kernel_module() as read:
        yield lambda: read("memcpy")["memcpy"]


def udp(kind: str, stage: Stage) -> Subject:
    """UDP sockets on the link that Ferrule uses."""
    a, b = stage.ends(STOCK)
    return slices.program([BIN / "udp", kind, a.ns, a.address, b.ns, b.address])


def measure_memcpy(stage: Stage, _driver: str) -> list[Sample]:
    """That copy by itself."""
    figure = slices.alternate({KERNEL: memcpy()}, stage.seconds)[KERNEL]
    return [Sample("limit.memcpy", KERNEL, figure, "MiB/s")]


def measure_udp(stage: Stage, _driver: str) -> list[Sample]:
    """Each kind of UDP traffic."""
    figures = slices.alternate({kind: udp(kind, stage) for kind in _UDP_UNITS}, stage.seconds)
    return [Sample(f"limit.udp.{kind}", KERNEL, figures[kind], u) for kind, u in _UDP_UNITS.items()]
