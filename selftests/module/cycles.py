#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Loading, using and unloading the module over and over leaves nothing behind.

The runner fails the test on any kernel report, and scans for leaks afterwards.

ferrule-run: timeout=900
"""

from pathlib import Path

import counters
import driver
import ktap
import links
import settings
from commands import run

ROUNDS = 5 if settings.DEBUG_KERNEL else 50
MESSAGES = 8
MODULE = run("modinfo --filename ferrule").strip()


def leftovers():
    """Everything that the module adds to the system while it is loaded."""
    places = ("/sys/class/infiniband", "/sys/devices/platform", "/sys/kernel/debug", "/sys/module")
    entries = {str(entry) for place in places for entry in Path(place).iterdir()}
    sockets = Path("/proc/net/udp").read_text() + Path("/proc/net/udp6").read_text()
    return entries, sockets.count(f":{4791:04X} ")


def one_round(local, on_demand):
    run(["insmod", MODULE, f"local_copy={int(local)}"])
    links.add("fer0", settings.NETDEV)
    links.wait_gid("fer0", settings.ADDRESS)
    links.client_server(f"ibv_rc_pingpong -c -s 10000 -n {MESSAGES} {'-o' * on_demand}")
    moved = counters.read()
    ktap.equal(moved["local_messages"], 2 * MESSAGES if local else 0, "local_messages")
    ktap.equal(moved["sent_pkts"] > 0, not local, "whether packets were sent")
    ktap.equal(moved["page_faults"] > 0, on_demand, "whether pages faulted")
    links.delete("fer0")
    run("rmmod ferrule")


def insmod_traffic_delete_rmmod():
    with driver.unloaded():
        before = leftovers()
        for number in range(ROUNDS):
            one_round(local=bool(number & 1), on_demand=bool(number & 2))
            ktap.equal(leftovers(), before, f"the system after round {number}")
        ktap.note(f"{ROUNDS} rounds")


def rmmod_removes_live_links():
    with driver.unloaded(), links.namespace("other"):
        before = leftovers()
        driver.load()
        run("ip -n other link add dummy1 up type dummy")
        links.add("fer1", "dummy1", ns="other")
        driver.unload()
        ktap.equal(leftovers(), before, "the system")


def adding_a_link_loads_the_module():
    with driver.unloaded():
        links.add("fer0", settings.NETDEV)
        ktap.check(driver.SYSFS.exists() and links.exists("fer0"), "no module or no link")


ktap.main([insmod_traffic_delete_rmmod, rmmod_removes_live_links, adding_a_link_loads_the_module])
