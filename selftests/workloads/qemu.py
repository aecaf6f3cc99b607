#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""QEMU's live migration over RDMA, of a machine that has only memory.

ferrule-run: timeout=300 only=full
ferrule-run: module="local_copy=0" timeout=300 only=full
ferrule-run: module="check=1" timeout=600 only=full
"""

import contextlib
import json
import os
import socket
import tempfile
from functools import partial
from pathlib import Path

import ktap
from commands import Process, run, wait_for
from settings import ADDRESS

from lib import storage, traffic
from lib.storage import MIB

SIZE = 32 * MIB


@contextlib.contextmanager
def machine(directory, name, contents, *options):
    """A QEMU whose memory is a file; yields that, and a function that runs QMP commands."""
    memory, monitor = Path(directory, name), f"{directory}/{name}.qmp"
    memory.write_bytes(contents)
    command = f"qemu-system-{os.uname().machine} -nodefaults -display none"
    command += f" -M none,memory-backend=ram -qmp unix:{monitor},server=on,wait=off"
    command += f" -object memory-backend-file,id=ram,size={SIZE},mem-path={memory},share=on"
    with Process([*command.split(), *options]) as qemu, socket.socket(socket.AF_UNIX) as channel:
        qemu.wait_until(lambda: channel.connect_ex(monitor) == 0, "its monitor")
        replies = map(json.loads, channel.makefile())

        def ask(name, **arguments):
            channel.sendall(json.dumps({"execute": name, "arguments": arguments}).encode())
            reply = next((r for r in replies if "return" in r or "error" in r), {})
            ktap.check("return" in reply, f"{name}: {reply}\n{qemu.output}")
            return reply["return"]

        ask("qmp_capabilities")
        yield memory, ask
        ask("quit")
        qemu.wait()


def migrate(port, pin_all):
    data, uri = storage.noise(SIZE), f"rdma:{ADDRESS}:{port}"
    with (
        tempfile.TemporaryDirectory() as directory,
        machine(directory, "old", data) as (_, old),
        machine(directory, "new", bytes(SIZE), "-incoming", "defer") as (memory, new),
        traffic.carried(SIZE),
    ):
        old(
            "migrate-set-capabilities",
            capabilities=[{"capability": "rdma-pin-all", "state": pin_all}],
        )
        new("migrate-incoming", uri=uri)
        wait_for(lambda: "LISTEN" in run("rdma resource show cm_id"), "a listener")
        old("migrate", uri=uri)
        for end in (old, new):
            wait_for(
                lambda end=end: end("query-migrate")["status"] in ("completed", "failed"), "it"
            )
            state = end("query-migrate")
            ktap.equal(state["status"], "completed", f"the migration ({state.get('error-desc')})")
        storage.same(memory.read_bytes(), data, "the new machine's memory")


ktap.main(
    [
        ("registering as it goes", partial(migrate, 4444, False)),
        ("pinning all", partial(migrate, 4445, True)),
    ]
)
