# SPDX-License-Identifier: GPL-2.0
"""The performance goals. Most are ratios of two figures from the same repeat."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from lib.guests import MTUS
from lib.results import Results
from lib.stage import KERNEL, NATIVE, STOCK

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

    def ratios(self, results: Results) -> list[float]:
        """The ratio in each repeat; none if a figure is missing from any."""
        tops, bottoms = results.values(*self.top), results.values(*self.bottom)
        if len(tops) != len(bottoms) or not all(bottoms):
            return []
        return [top / bottom for top, bottom in zip(tops, bottoms, strict=True)]

    def ratio(self, results: Results) -> float | None:
        """Their median."""
        ratios = self.ratios(results)
        return statistics.median(ratios) if ratios else None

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


def _more(driver: str, measure: str, **factors: float) -> list[Bound]:
    return [Bound(peer, (measure, driver), (measure, peer), by) for peer, by in factors.items()]


def _sooner(driver: str, measure: str, **factors: float) -> list[Bound]:
    return [Bound(peer, (measure, peer), (measure, driver), by) for peer, by in factors.items()]


def _share(driver: str, measure: str, limit: str, share: float) -> Bound:
    return Bound(limit, (measure, driver), (measure, KERNEL), share)


def _scale(objects: str, what: str, few: str, prefix: str = "") -> list[Bound]:
    measure = f"scale.{objects}.{what}"
    return [Bound(few, (measure, f"{prefix}many"), (measure, f"{prefix}few"), 1.2, at_most=True)]


_OPERATIONS = {"write_bw": "1 MiB WRITE", "read_bw": "1 MiB READ"}
_COSTS = {"write": "WRITE time", "create": "creation", "memory": "memory"}


def of_speed(driver: str) -> Iterator[Goal]:
    """The goals that libferrule is judged by, for it or for the stock provider."""
    for kind, title in _OPERATIONS.items():
        yield Goal(f"One device, {title}", [_share(driver, f"local.{kind}", "memcpy", 0.9)])
    yield Goal("One device, 8 B latency", _sooner(driver, "local.write_lat", rxe=10, siw=4))
    yield Goal("One device, 8 B rate", _more(driver, "local.write_rate", rxe=5))
    yield Goal("The same in lists of 16", _more(driver, "local.write_list", rxe=10))
    for kind, title in _OPERATIONS.items():
        udp = _share(driver, f"wire.{kind}", "UDP", 0.5)
        yield Goal(f"Across veth, {title}", _more(driver, f"wire.{kind}", rxe=4, siw=2.5), udp)
    yield Goal("Across veth, 8 B latency", _sooner(driver, "wire.write_lat", rxe=4, siw=1))
    for mtu in MTUS:
        for kind, title in _OPERATIONS.items():
            yield Goal(f"MTU {mtu}, {title}", _more(driver, f"guests.{mtu}.{kind}", rxe=3, siw=1))
    yield Goal("Cold ODP, sparse", _more(driver, "cold.sparse", rxe=2))
    process = _share(driver, "cold.dense", "a process", 0.8)
    yield Goal("Cold ODP, dense", [process, *_more(driver, "cold.dense", rxe=3)])
    for size, title in (("4k", "4 KiB"), ("1m", "1 MiB"), ("64m", "64 MiB")):
        bounds = _sooner(driver, f"register.{size}.small.miss", rxe=1)
        yield Goal(f"Register {title}, small pages, miss", bounds)
    for size, title in (("1m", "1 MiB"), ("64m", "64 MiB")):
        for pages, factor in (("huge", 3), ("small", 1.5)):
            bounds = _sooner(driver, f"register.{size}.{pages}.hit", rxe=factor)
            yield Goal(f"Register {title}, {pages} pages, hit", bounds)
    prefix = f"{NATIVE}." if driver == NATIVE else ""
    for what, title in _COSTS.items():
        yield Goal(f"1,000 QPs, {title} each", _scale("qps", what, "100", prefix))


def others() -> Iterator[Goal]:
    """The ratios that are measured with the stock provider alone."""
    for path, place in (("local", "one device"), ("wire", "across veth")):
        for kind, title in _OPERATIONS.items():
            yield Goal(f"Checking, {place}, {title}", _more(STOCK, f"check.{path}.{kind}", rxe=1))
    for percent in (1, 5):
        bounds = _more(STOCK, f"network.loss.{percent}.goodput", siw=1)
        yield Goal(f"{percent}% loss, goodput", bounds)
    for measure, title in (("warm.bandwidth", "1 MiB WRITE"), ("warm.rate", "8 B message rate")):
        bound = Bound("pinned", (measure, "odp"), (measure, "pinned"), 0.95)
        yield Goal(f"Warm ODP, {title}", [bound])
    for what, title in _COSTS.items():
        yield Goal(f"100,000 regions, {title} each", _scale("regions", what, "10,000"))
