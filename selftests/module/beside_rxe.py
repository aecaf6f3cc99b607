#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Ferrule and rdma_rxe share a driver id: either can be unloaded beside the other."""

import contextlib
from pathlib import Path

import driver
import ktap
import links
from commands import run, wait_for

PINGPONG = "ibv_rc_pingpong -c -s 10000 -n 8"
RXE_USERS = Path("/sys/module/rdma_rxe/refcnt")


def rxe_is_held():
    """Under lockdep each QP's socket, QP1's too, holds rxe until the socket is freed."""
    return int(RXE_USERS.read_text()) > 0


def unload_rxe():
    if RXE_USERS.exists():
        wait_for(lambda: not rxe_is_held(), "rxe to be unused")
        run("rmmod rdma_rxe")


@contextlib.contextmanager
def both(first):
    """An rxe and a Ferrule device that have exchanged data; `first` was loaded first."""
    with driver.unloaded():
        unload_rxe()
        run(f"modprobe {first}")
        with links.connected("rxe", "ferrule") as (rxe, ferrule):
            links.client_server(PINGPONG, rxe, ferrule)
            yield rxe, ferrule


def unloading_ferrule_spares_rxe():
    with both(first="rdma_rxe") as (rxe, ferrule):
        driver.unload()
        ktap.check(not links.exists(ferrule.device), "Ferrule's link outlived its module")
        ktap.check(links.exists(rxe.device), "rxe's link went with Ferrule")
        links.add(ferrule.device, ferrule.netdev, ns=ferrule.ns)
        links.client_server(PINGPONG, ferrule, rxe)


def unloading_rxe_deletes_links_cleanly():
    with both(first="ferrule") as (rxe, ferrule):
        if rxe_is_held():
            links.delete(rxe.device, rxe.ns)
        unload_rxe()
        ktap.check(not links.exists(ferrule.device), "the manual says that this link goes too")
        # Adding it again shows that the name, the netdev and the UDP port were released.
        links.add(ferrule.device, ferrule.netdev, ns=ferrule.ns)
        links.add(rxe.device, rxe.netdev, "rxe", rxe.ns)
        links.client_server(PINGPONG, ferrule, rxe)


def rxe_ignores_events_of_our_netdev():
    with both(first="rdma_rxe") as (rxe, ferrule):
        for change in ("mtu 1500", "down", "mtu 9000", "up"):
            run(f"ip link set {ferrule.netdev} {change}", ns=ferrule.ns)
        links.wait_gid(ferrule.device, ferrule.address)
        ktap.contains(run(f"ibv_devinfo -d {ferrule.device}", ns=ferrule.ns), "PORT_ACTIVE")
        run(f"ip link delete {ferrule.netdev}", ns=ferrule.ns)
        wait_for(lambda: not links.exists(ferrule.device), "the link to follow its netdev")
        wait_for(lambda: not links.exists(rxe.device), "rxe's link to follow the other end")


ktap.main(
    [
        unloading_ferrule_spares_rxe,
        unloading_rxe_deletes_links_cleanly,
        rxe_ignores_events_of_our_netdev,
    ]
)
