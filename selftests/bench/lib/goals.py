# SPDX-License-Identifier: GPL-2.0
"""The performance goals. Most are ratios of two medians from one run."""

from collections.abc import Iterator
from dataclasses import dataclass

from lib.results import Results

# A measure and a subject.
Figure = tuple[str, str]


@dataclass(frozen=True)
class Bound:
    """A limit on the ratio of two figures."""

    against: str
    top: Figure
    bottom: Figure
    limit: float
    at_most: bool = False

    def ratio(self, results: Results) -> float | None:
        """The ratio, or None if either figure is missing."""
        top, bottom = results.median(*self.top), results.median(*self.bottom)
        return None if top is None or not bottom else top / bottom

    def holds(self, results: Results) -> bool:
        """Whether the ratio is known and within the limit."""
        ratio = self.ratio(results)
        return ratio is not None and (ratio <= self.limit if self.at_most else ratio >= self.limit)


@dataclass(frozen=True)
class Goal:
    """Met when all its bounds hold, or when the alternative does."""

    title: str
    bounds: list[Bound]
    alternative: Bound | None = None

    def verdict(self, results: Results) -> str:
        """One of "met", "missed" and "incomplete"."""
        if all(bound.holds(results) for bound in self.bounds):
            return "met"
        if self.alternative and self.alternative.holds(results):
            return "met"
        known = all(bound.ratio(results) is not None for bound in self.every_bound())
        return "missed" if known else "incomplete"

    def every_bound(self) -> list[Bound]:
        """The bounds, then the alternative."""
        return [*self.bounds, self.alternative] if self.alternative else self.bounds


@dataclass(frozen=True)
class Target:
    """A limit on one of Ferrule's figures in a scenario of networks.py."""

    scenario: str
    figure: str
    limit: float
    at_most: bool = False

    def measured(self, results: Results) -> float | None:
        """The median, except that a queue pair that failed in any repeat counts."""
        measure = f"network.{self.scenario}.{self.figure}"
        if self.figure == "failed":
            return max(results.values(measure, "ferrule"), default=None)
        return results.median(measure, "ferrule")

    def admits(self, value: float) -> bool:
        """Whether the value is within the limit."""
        return value <= self.limit if self.at_most else value >= self.limit


def targets() -> Iterator[Target]:
    """The goals on slow, lossy, long and shared networks."""
    for scenario in ("incast.write", "incast.read"):
        yield Target(scenario, "failed", 0, at_most=True)
        yield Target(scenario, "packets", 1.2, at_most=True)
        yield Target(scenario, "share", 85)
        yield Target(scenario, "fairness", 0.9)
    yield Target("crowd", "failed", 0, at_most=True)
    yield Target("loss.1", "packets", 1.1, at_most=True)
    yield Target("loss.5", "packets", 1.4, at_most=True)
    yield Target("distance", "share", 80)
    yield Target("tcp", "share", 100 / 3)
    yield Target("tcp", "tcp_share", 100 / 3)


def _more(measure: str, **factors: float) -> list[Bound]:
    return [Bound(peer, (measure, "ferrule"), (measure, peer), by) for peer, by in factors.items()]


def _sooner(measure: str, **factors: float) -> list[Bound]:
    return [Bound(peer, (measure, peer), (measure, "ferrule"), by) for peer, by in factors.items()]


def every() -> Iterator[Goal]:
    """All the goals that are ratios."""
    for operation in ("write", "read"):
        measure = f"local.{operation}_bw"
        copy = Bound("memcpy", (measure, "ferrule"), ("limit.memcpy", "kernel"), 0.85)
        yield Goal(f"One device, 1 MiB {operation.upper()}", _more(measure, rxe=10, siw=3), copy)
    yield Goal("One device, 8 B latency", _sooner("local.write_lat", rxe=5, siw=2))
    yield Goal("One device, 8 B message rate", _more("local.write_rate", rxe=5, siw=2))
    for operation in ("write", "read"):
        measure = f"wire.{operation}_bw"
        yield Goal(f"Across veth, 1 MiB {operation.upper()}", _more(measure, rxe=3, siw=2))
    yield Goal("Across veth, 8 B latency", _sooner("wire.write_lat", rxe=3, siw=1))
    for path, title in (("local", "one device"), ("wire", "across veth")):
        for operation in ("write", "read"):
            bounds = _more(f"check.{path}.{operation}_bw", rxe=1)
            yield Goal(f"Checking, {title}, 1 MiB {operation.upper()}", bounds)
    for percent in (1, 5):
        yield Goal(f"{percent}% loss, goodput", _more(f"network.loss.{percent}.goodput", siw=1))

    for measure, title in (("warm.bandwidth", "1 MiB WRITE"), ("warm.rate", "8 B message rate")):
        bound = Bound("pinned", (measure, "odp"), (measure, "pinned"), 0.95)
        yield Goal(f"Warm ODP, {title}", [bound])
    yield Goal("Cold sequential ODP", _more("paging.dense.cold.bandwidth", rxe=3))

    for size, title in (("1m", "1 MiB"), ("64m", "64 MiB")):
        for pages, factor in (("huge", 3), ("small", 1.5)):
            bounds = _sooner(f"register.{size}.{pages}.hit", rxe=factor)
            yield Goal(f"Register {title}, {pages} pages, hit", bounds)
    for size, title in (("4k", "4 KiB"), ("1m", "1 MiB"), ("64m", "64 MiB")):
        bounds = _sooner(f"register.{size}.small.miss", rxe=1)
        yield Goal(f"Register {title}, small pages, miss", bounds)

    for objects, many, few in (
        ("qps", "1,000 QPs", "100"),
        ("regions", "100,000 regions", "10,000"),
    ):
        for what, title in (("write", "WRITE time"), ("create", "creation"), ("memory", "memory")):
            measure = f"scale.{objects}.{what}"
            bound = Bound(few, (measure, "many"), (measure, "few"), 1.2, at_most=True)
            yield Goal(f"{many}, {title} each", [bound])
