# SPDX-License-Identifier: GPL-2.0
"""The links that the benchmark runs on.

Each driver has its own two network namespaces, joined by a veth pair, with one
device in each. They stay up for the whole run, so drivers can take turns.
"""

import contextlib
from pathlib import Path

import links
from commands import run
from links import End

# Ferrule with libferrule and with the stock provider, by the types of their links.
NATIVE, STOCK = "ferrule_native", "ferrule"
DRIVERS = (NATIVE, STOCK, "rxe", "siw")
# In place of a driver, for what is measured without one.
KERNEL = "kernel"
MTU = 9000


class Stage(contextlib.ExitStack):
    """Makes links when they are first asked for, and removes them on exit."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        # For how long each driver runs at a measure.
        self.seconds = seconds
        self._ends: dict[str, tuple[End, End]] = {}

    def ends(self, driver: str) -> tuple[End, End]:
        """The driver's two devices."""
        if driver not in self._ends:
            a, b = (
                End(f"{driver}_{side}", "link0", f"198.51.100.{host}", f"{driver}-{side}")
                for host, side in enumerate("ab", 1)
            )
            for end in (a, b):
                self.enter_context(links.namespace(str(end.ns)))
            self.enter_context(links.veth(a, b, MTU))
            for end in (a, b):
                self.enter_context(links.link(end.device, end.netdev, driver, end.ns))
                # An iWARP device has no GID for its addresses.
                if driver != "siw":
                    links.wait_gid(end.device, end.address)
            self._ends[driver] = a, b
        return self._ends[driver]

    def one(self, driver: str) -> End:
        """The device for measures that need only one."""
        return self.ends(driver)[0]

    def fresh(self, driver: str) -> End:
        """The same device, after emptying the key caches of both. Only Ferrule has one."""
        for end in self.ends(driver) if driver in (NATIVE, STOCK) else ():
            links.delete(end.device, end.ns)
            links.add(end.device, end.netdev, driver, end.ns)
            links.wait_gid(end.device, end.address)
        return self.one(driver)


def netdev_bytes(end: End) -> int:
    """The bytes that the end's netdev has sent and received."""
    for line in run("cat /proc/net/dev", ns=end.ns).splitlines():
        name, _, counts = line.partition(":")
        if name.strip() == end.netdev:
            received, *_, sent = counts.split()[:9]
            return int(received) + int(sent)
    raise FileNotFoundError(Path("/sys/class/net", end.netdev))
