# SPDX-License-Identifier: GPL-2.0
"""Everything that the benchmark can run, in the order of one repeat."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from lib import networks, perftest, programs
from lib.results import Sample
from lib.stage import DRIVERS, Stage

FERRULE = ("ferrule",)
WITH_RXE = ("ferrule", "rxe")
NO_DRIVER = ("kernel",)


@dataclass(frozen=True)
class Probe:
    """A step that gives samples, run once for each of its drivers."""

    name: str
    drivers: tuple[str, ...]
    run: Callable[[Stage, str], list[Sample]]

    def within(self, part: str) -> bool:
        """Whether the part is this probe's name, or the first words of it."""
        return f"{self.name}.".startswith(f"{part}.")


def every() -> Iterator[Probe]:
    """All the probes."""
    # Next to the local bandwidths, whose goal it sets.
    yield Probe("limit.memcpy", NO_DRIVER, programs.memcpy)
    for name in perftest.TESTS:
        yield Probe(f"local.{name}", DRIVERS, partial(perftest.measure, "local", name))
    for name in ("write_bw", "read_bw", "write_lat"):
        yield Probe(f"wire.{name}", DRIVERS, partial(perftest.measure, "wire", name))
    for path, name in perftest.CHECKED:
        checked = partial(perftest.measure_checked, path, name)
        yield Probe(f"check.{path}.{name}", WITH_RXE, checked)
    yield Probe("limit.udp", NO_DRIVER, programs.udp)
    for name in networks.SCENARIOS:
        # Creating the crowd's CQs on siw fails with ENOSPC.
        drivers: tuple[str, ...] = WITH_RXE if name == "crowd" else DRIVERS
        yield Probe(f"network.{name}", drivers, partial(networks.measure, name))

    yield Probe("warm", FERRULE, programs.warm)
    for use in ("dense", "sparse"):
        for kind in programs.PAGING_KINDS:
            drivers = WITH_RXE if kind == "cold" else FERRULE
            yield Probe(f"paging.{use}.{kind}", drivers, partial(programs.paging, use, kind))

    yield Probe("register.4k.small", FERRULE, partial(programs.register, "4k", "small"))
    for size in ("1m", "64m"):
        for pages in ("small", "huge"):
            name = f"register.{size}.{pages}"
            yield Probe(name, FERRULE, partial(programs.register, size, pages))

    for objects in programs.SCALES:
        yield Probe(f"scale.{objects}", FERRULE, partial(programs.scale, objects))
    yield Probe("locks", NO_DRIVER, programs.locks)
    yield Probe("posting", NO_DRIVER, programs.posting)
    yield Probe("idle", FERRULE, programs.idle)
