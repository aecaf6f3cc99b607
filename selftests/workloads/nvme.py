#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""NVMe over Fabrics, with the host and the target on one device.

ferrule-run: timeout=300
ferrule-run: module="local_copy=0" timeout=300
ferrule-run: module="check=1" timeout=600 only=full
"""

import contextlib
import os
import re
import signal
from pathlib import Path

import ktap
import links
from commands import Process, run, wait_for
from settings import ADDRESS, DEVICE, LONG

from lib import checked, disks, fabrics, storage, traffic
from lib.storage import BULK, MIB

LOAD = 2 * MIB


@contextlib.contextmanager
def connection():
    with fabrics.target(ADDRESS, loop), fabrics.host(ADDRESS) as controller:
        yield controller


@contextlib.contextmanager
def namespace():
    with connection() as controller:
        yield controller.disk


@contextlib.contextmanager
def load(controller, *options):
    """fio, writing and verifying over and over."""
    with Process(storage.fio_command(controller.disk, LOAD, "--loops=1000000", *options)) as fio:
        await_verification(controller, fio)
        yield fio


def await_verification(controller, fio):
    enough = controller.bytes_read() + LOAD
    fio.wait_until(lambda: controller.bytes_read() >= enough, "a pass of verification")


def reset_under_load():
    with connection() as controller, traffic.carried(2 * LOAD), load(controller) as fio:
        for _ in range(5 if LONG else 1):
            run(f"nvme reset /dev/{controller.name}")
            await_verification(controller, fio)
        os.kill(fio.pid, signal.SIGINT)
        storage.check_fio(fio.wait(check=False))


def keys_show_no_address():
    with connection() as controller:
        with storage.opened(controller.disk, os.O_RDONLY) as disk:
            os.pread(disk, MIB, 0)
        keys = Path("/sys/kernel/debug/ferrule", DEVICE, "keys").read_text()
    ktap.equal(set(re.findall(r"kind=fast pd=\d+ iova=(\w+)", keys)), {"0x0"}, "the IOVAs")


def link_deleted_under_load():
    data = storage.noise(MIB)
    try:
        with connection() as controller:
            with storage.opened(controller.disk, os.O_WRONLY | os.O_SYNC) as disk:
                os.pwrite(disk, data, BULK)
            # A disk that is going has no size, and fio would verify its empty reads.
            with load(controller, "--rw=randrw", "--verify=0") as fio:
                links.delete(DEVICE)
                output = fio.wait(check=False)
            ktap.contains(output, "io_u error")
            wait_for(lambda: not controller.exists, "the controller to go")
    finally:
        if not links.exists(DEVICE):
            links.put_back()

    with connection() as controller, traffic.carried(MIB):
        with storage.opened(controller.disk, os.O_RDONLY) as disk:
            storage.same(os.pread(disk, MIB, BULK), data, "what was written before the deletion")


# fio stays in the first BULK bytes, and other data goes after them.
with fabrics.disk(disks.SIZE) as (backing, loop):
    own = [] if DEVICE.startswith("rxe") else [keys_show_no_address]
    cases = [*disks.Disk(backing, namespace).cases(), *own]
    ktap.main([*cases, reset_under_load, link_deleted_under_load, *checked.last_cases()])
