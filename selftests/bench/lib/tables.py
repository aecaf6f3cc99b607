# SPDX-License-Identifier: GPL-2.0
"""Results as reStructuredText, which also reads well in a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from lib import goals, networks
from lib.results import Results

DRIVERS = {"ferrule": "Ferrule", "rxe": "rxe", "siw": "siw"}
SPEEDS = {
    "write_bw": "WRITE, 1 MiB",
    "read_bw": "READ, 1 MiB",
    "write_lat": "WRITE latency, 8 B",
    "write_rate": "WRITE rate, 8 B",
}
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


def _cell(results: Results, measure: str, subject: str) -> str:
    """The median, and half the range as a share of it."""
    values, median = results.values(measure, subject), results.median(measure, subject)
    if median is None:
        return ABSENT
    spread = round(50 * (max(values) - min(values)) / abs(median)) if median else 0
    return f"{number(median)} ±{spread}%" if spread else number(median)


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


def _goals(results: Results) -> Table:
    rows = []
    for goal in goals.every():
        ratios, limits = [], []
        for bound in goal.every_bound():
            limit = f"{'at most ' if bound.at_most else ''}{bound.limit:g}x {bound.against}"
            limits.append(f"or {limit}" if bound is goal.alternative else limit)
            if (ratio := bound.ratio(results)) is not None:
                ratios.append(f"{ratio:.2f}x {bound.against}")
        if ratios:
            rows.append([goal.title, ", ".join(limits), ", ".join(ratios), goal.verdict(results)])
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
    return Table("goals", "Goals", ["Measure", "Goal", "Measured", "Result"], rows)


def _registration(results: Results) -> Table:
    columns = (("hit", "ferrule"), ("hit", "rxe"), ("miss", "ferrule"), ("miss", "rxe"))
    rows = [
        [label, *(_cell(results, f"register.{region}.{way}", driver) for way, driver in columns)]
        for region, label in REGIONS.items()
    ]
    header = ["Region", "Ferrule, hit", "rxe, one by one", "Ferrule, miss", "rxe, many held"]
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
    yield _goals(results)
    for path, title in (("local", "Within one device"), ("wire", "Across veth")):
        yield table(path, title, {f"{path}.{n}": label for n, label in SPEEDS.items()}, DRIVERS)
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
    yield table("network", "Through a router", routed, DRIVERS)
    yield table("limits", "Limits of the machine", LIMITS, {"kernel": "Figure"})
    yield _registration(results)
    yield _paging(results, "dense", "Paging: dense use of 64 MiB, in 1 MiB WRITEs")
    yield _paging(results, "sparse", "Paging: 1% sparse use of 64 MiB, in 4 KiB WRITEs")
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
