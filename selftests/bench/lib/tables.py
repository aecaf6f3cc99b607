# SPDX-License-Identifier: GPL-2.0
"""Results as reStructuredText, which also reads well in a terminal."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from lib import goals, networks
from lib.guests import MTUS
from lib.results import Results
from lib.stage import KERNEL, NATIVE, STOCK

DRIVERS = {NATIVE: "libferrule", STOCK: "Stock", "rxe": "rxe", "siw": "siw"}
# A title for each path, and the name of its limit.
PATHS = {"local": ("Within one device", "memcpy"), "wire": ("Across veth", "UDP")}
SPEEDS = {
    "write_bw": "WRITE, 1 MiB",
    "read_bw": "READ, 1 MiB",
    "write_lat": "WRITE latency, 8 B",
    "write_rate": "WRITE rate, 8 B",
    "write_list": "The same in lists of 16",
}
GUESTS = {f"guests.{mtu}.{n}": f"MTU {mtu}: {label}" for mtu in MTUS for n, label in SPEEDS.items()}
LIMITS = {
    "limit.memcpy": "memcpy in the kernel, 1 MiB",
    "limit.udp.plain": "UDP across veth, 4 KiB datagrams",
    "limit.udp.offloaded": "The same with segmentation offload and GRO",
    "limit.udp.latency": "UDP across veth, 8 B, send and receive",
}
REGIONS = {
    "4k.small": "4 KiB",
    "1m.small": "1 MiB, small pages",
    "1m.huge": "1 MiB, huge pages",
    "64m.small": "64 MiB, small pages",
    "64m.huge": "64 MiB, huge pages",
}
# A label, the kind of region and the driver.
PAGING = (
    ("Pinned", "pinned", "ferrule"),
    ("Cold ODP", "cold", "ferrule"),
    ("Warm ODP", "warm", "ferrule"),
    ("Prefetched", "prefetched", "ferrule"),
    ("Implicit, cold", "implicit", "ferrule"),
    ("rxe, cold ODP", "cold", "rxe"),
)
PAGING_COLUMNS = {
    "register": "Register, ms",
    "prepare": "Prepare, ms",
    "latency": "Latency, us",
    "bandwidth": "MiB/s",
    "resident": "Resident, MiB",
    "pinned": "Pinned, MiB",
    "kernel": "Kernel, KiB",
}
SCHEMES = {"mutex": "Mutex", "spinlock": "Spinlock", "lockfree": "Lock-free"}
ABSENT = "n/a"


@dataclass(frozen=True)
class Table:
    """A titled table; `name` also names its plot, if it has one."""

    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self) -> str:
        """The table under its title, without the rows that have no figure."""
        rows = [row for row in self.rows if set(row[1:]) != {ABSENT}]
        if not rows:
            return ""
        widths = [max(map(len, column)) for column in zip(self.header, *rows, strict=True)]
        rule = ["=" * width for width in widths]
        lines = (
            "  ".join(map(str.ljust, row, widths)).rstrip()
            for row in (rule, self.header, rule, *rows, rule)
        )
        return "\n".join((self.title, "-" * len(self.title), "", *lines, ""))


def number(value: float) -> str:
    """Three significant digits, but no exponent."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 3):.3g}"


def _summary(values: Sequence[float], unit: str = "") -> str:
    """The median, and half the range as a share of it."""
    if not values:
        return ABSENT
    median = statistics.median(values)
    spread = round(50 * (max(values) - min(values)) / abs(median)) if median else 0
    return number(median) + unit + (f" ±{spread}%" if spread else "")


def _cell(results: Results, measure: str, subject: str) -> str:
    return _summary(results.values(measure, subject))


def _rows(
    results: Results, measures: Mapping[str, str], subjects: Mapping[str, str]
) -> list[list[str]]:
    return [
        [f"{label} ({results.units[measure]})", *(_cell(results, measure, s) for s in subjects)]
        for measure, label in measures.items()
        if measure in results.units
    ]


def _network_label(scenario: str, figure: str) -> str:
    return f"{networks.SCENARIOS[scenario].title}, {networks.FIGURES[figure][0]}"


def _goal_rows(results: Results, goal: goals.Goal, *beside: goals.Goal) -> Iterator[list[str]]:
    """A row for each bound, with the ratios of this goal and then of its like."""
    for row, bounds in enumerate(zip(*(g.every_bound() for g in (goal, *beside)), strict=True)):
        bound, ratios = bounds[0], [_summary(each.ratios(results), "x") for each in bounds]
        limit = f"{'at most ' if bound.at_most else ''}{bound.limit:g}x {bound.against}"
        if set(ratios) != {ABSENT}:
            title = goal.title if row == 0 else "or" if bound is goal.alternative else "and"
            yield [title, limit, *ratios, goal.verdict(results) if row == 0 else ""]


def _speed_goals(results: Results) -> Table:
    pairs = zip(goals.of_speed(NATIVE), goals.of_speed(STOCK), strict=True)
    rows = [row for pair in pairs for row in _goal_rows(results, *pair)]
    return Table("goals", "Goals", ["Measure", "Goal", "libferrule", "Stock", "Result"], rows)


def _other_goals(results: Results) -> Table:
    rows = [row for goal in goals.others() for row in _goal_rows(results, goal)]
    for target in goals.targets():
        if (value := target.measured(results)) is not None:
            unit = "%" if target.figure.endswith("share") else ""
            limit = f"{'at most ' if target.at_most else ''}{number(target.limit)}{unit}"
            label = _network_label(target.scenario, target.figure)
            rows.append(
                [label, limit, number(value) + unit, "met" if target.admits(value) else "missed"]
            )
    if runs := results.values("idle", "ferrule"):
        verdict = "missed" if any(runs) else "met"
        rows.append(["Idle", "no timer or work runs", f"{sum(runs):g} in {len(runs)} s", verdict])
    return Table("others", "Other goals", ["Measure", "Goal", "Stock", "Result"], rows)


def _registration(results: Results) -> Table:
    columns = (("hit", NATIVE), ("hit", "rxe"), ("miss", NATIVE), ("miss", "rxe"))
    rows = [
        [label, *(_cell(results, f"register.{region}.{way}", driver) for way, driver in columns)]
        for region, label in REGIONS.items()
    ]
    header = ["Region", "libferrule, hit", "rxe, one by one", "libferrule, miss", "rxe, many held"]
    return Table("register", "Registering and releasing a region (us)", header, rows)


def _paging(results: Results, use: str, title: str) -> Table:
    rows = [
        [label, *(_cell(results, f"paging.{use}.{kind}.{c}", driver) for c in PAGING_COLUMNS)]
        for label, kind, driver in PAGING
    ]
    return Table(use, title, ["Region", *PAGING_COLUMNS.values()], rows)


def every(results: Results) -> Iterator[Table]:
    """All the tables, some of which may be empty."""

    def table(
        name: str, title: str, measures: Mapping[str, str], subjects: Mapping[str, str]
    ) -> Table:
        return Table(
            name, title, ["Measure", *subjects.values()], _rows(results, measures, subjects)
        )

    yield Table("machine", "Conditions", ["Item", "Value"], list(results.environment.items()))
    yield _speed_goals(results)
    yield _other_goals(results)
    for path, (title, limit) in PATHS.items():
        measures = {f"{path}.{n}": label for n, label in SPEEDS.items()}
        yield table(path, title, measures, DRIVERS | {KERNEL: limit})
    yield table("guests", "Between two guests", GUESTS, DRIVERS)
    checked = {
        f"check.{path}.{name}": f"{title}: {label}"
        for path, title in (("local", "One device"), ("wire", "Across veth"))
        for name, label in SPEEDS.items()
    }
    yield table("check", "The checking mode", checked, {"ferrule": "Checking", "rxe": "rxe"})
    routed = {
        f"network.{name}.{figure}": _network_label(name, figure)
        for name, scenario in networks.SCENARIOS.items()
        for figure in scenario.figures
    }
    yield table("network", "Through a router", routed, {STOCK: "Stock", "rxe": "rxe", "siw": "siw"})
    yield table("limits", "Limits of the machine", LIMITS, {"kernel": "Figure"})
    yield _registration(results)
    yield _paging(results, "dense", "Paging: dense use of 64 MiB, in 1 MiB WRITEs")
    yield _paging(results, "sparse", "Paging: 1% sparse use of 64 MiB, in 4 KiB WRITEs")
    cold = {"cold.dense": "Dense, 1 MiB WRITEs", "cold.sparse": "Sparse, 4 KiB WRITEs"}
    fillers = {NATIVE: "libferrule", STOCK: "Stock", "rxe": "rxe", KERNEL: "A process"}
    yield table("cold", "First writes to pages", cold, fillers)
    warm = {"warm.bandwidth": SPEEDS["write_bw"], "warm.rate": SPEEDS["write_rate"]}
    yield table("warm", "Warm ODP at both ends", warm, {"pinned": "Pinned", "odp": "Warm ODP"})
    scale = {
        f"scale.{objects}.{what}": f"{name}: {label}"
        for objects, name in (("qps", "QP"), ("regions", "Region"))
        for what, label in (("write", "8 B WRITE"), ("create", "creation"), ("memory", "memory"))
    }
    among = {"few": "100 QPs or 10,000 regions", "many": "1,000 QPs or 100,000 regions"}
    yield table("scale", "Many queue pairs and regions", scale, among)
    locks = {
        f"locks.{step}.{load}": f"{step.capitalize()}, {load}"
        for step in ("post", "complete", "lookup")
        for load in ("alone", "contended")
    }
    yield table("locks", "Locking schemes", locks, SCHEMES)
    loads = {
        "posting.alone": "One thread",
        "posting.contended": "A thread for each CPU",
        "posting.crowded": "Two for each CPU",
    }
    kinds = {"mutex": "Mutex", "spinlock": "Spinlock", "atomics": "Atomics", "none": "None"}
    yield table("posting", "Locks for libferrule's queues", loads, kinds)
