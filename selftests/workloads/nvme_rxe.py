#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""NVMe over Fabrics between Ferrule and rxe, each as host and as target.

This takes two guests: both NVMe drivers work only in the initial network
namespace, where one driver owns the RoCEv2 port.

ferrule-run: nodes=2 on=all timeout=300
"""

import contextlib
import hashlib
import os
import socket

import ktap
import links
from commands import run, wait_for
from settings import ADDRESS, DEVICE, NETDEV, NODE

from lib import fabrics, storage, traffic
from lib.storage import BULK

PEER = f"192.0.2.{2 - NODE}"
CONTROL_PORT = 18517


def open_control():
    if NODE == 0:
        with socket.create_server((ADDRESS, CONTROL_PORT)) as server:
            return server.accept()[0]
    control = socket.socket()
    wait_for(lambda: control.connect_ex((PEER, CONTROL_PORT)) == 0, "the other guest")
    return control


def exchange(data=b""):
    """Wait for the other guest to get here too; its data must be the same."""
    digest = hashlib.sha256(data).digest()
    control.sendall(digest)
    ktap.equal(control.recv(len(digest), socket.MSG_WAITALL), digest, "the other guest's digest")


@contextlib.contextmanager
def rxe_in_place_of_ferrule():
    links.delete(DEVICE)
    try:
        with links.link("rxe1", NETDEV, "rxe"):
            links.wait_gid("rxe1", ADDRESS)
            yield "rxe1"
    finally:
        links.put_back()


def serve():
    with fabrics.disk(BULK) as (backing, loop), fabrics.target(ADDRESS, loop, adapter=device):
        with traffic.carried(2 * BULK, remote=True, device=device):
            exchange()
            exchange()
        exchange(backing.read_bytes())


def use():
    exchange()
    with fabrics.host(PEER) as controller, traffic.carried(2 * BULK, remote=True, device=device):
        storage.check_fio(run(storage.fio_command(controller.disk, BULK)))
        with storage.opened(controller.disk, os.O_RDONLY) as disk:
            contents = os.read(disk, BULK)
    exchange()
    exchange(contents)


with contextlib.ExitStack() as stack:
    device = stack.enter_context(rxe_in_place_of_ferrule()) if NODE else DEVICE
    control = stack.enter_context(open_control())
    first, second = (serve, use) if NODE else (use, serve)
    ktap.main([("ferrule_host_rxe_target", first), ("rxe_host_ferrule_target", second)])
