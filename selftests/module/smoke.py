#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A quick pass through each part of the kernel that the module leans on.

It is what other kernels and installed packages must pass.

ferrule-run:
ferrule-run: module="local_copy=0"
"""

import driver
import ktap
import links
from commands import Process, run
from settings import ADDRESS

MESSAGES = 20
PINGPONG = f"ibv_rc_pingpong -c -s 20001 -n {MESSAGES}"


def pingpong(options=""):
    moved = links.counts_of(f"{PINGPONG} {options}")
    local = driver.parameter("local_copy") == "1"
    ktap.equal(moved["local_messages"], 2 * MESSAGES if local else 0, "local_messages")
    ktap.equal(moved["sent_pkts"] > 0, not local, "whether packets were sent")
    return moved


def pinned_memory():
    ktap.equal(pingpong()["page_faults"], 0, "page_faults")
    pingpong(links.ONE_PAGE)
    again = pingpong(links.ONE_PAGE)
    ktap.equal(again["key_cache_hits"], 2, "cached keys in the second run")
    ktap.equal(again["page_faults"], 0, "page_faults with cached keys")


def explicit_on_demand_paging():
    ktap.check(pingpong("-o")["page_faults"] > 0, "no page faulted")


def implicit_on_demand_paging():
    ktap.check(pingpong("-o -O")["page_faults"] > 0, "no page faulted")


def write_and_read_through_the_connection_manager():
    with Process(f"rping -s -a {ADDRESS} -C 5 -S 5000") as server:
        server.wait_until(lambda: "LISTEN" in run("rdma resource show cm_id"), "listening")
        output = run(f"rping -c -a {ADDRESS} -C 5 -S 5000 -V -v")
        ktap.equal(output.count("ping data:"), 5, "the number of verified pings")


ktap.main(
    [
        pinned_memory,
        explicit_on_demand_paging,
        implicit_on_demand_paging,
        write_and_read_through_the_connection_manager,
    ]
)
