#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""SMB Direct: the cifs client against ksmbd.

In the checking mode, ksmbd overruns its send queue unless the device's READs have as few SGEs as
its queue pair asks for. Documentation/kernel.rst has that bug.

ferrule-run: timeout=300
ferrule-run: module="local_copy=0" timeout=300
ferrule-run: module="check=1 card_max_sge_rd=6" timeout=600 only=full
"""

import contextlib
import os
import tempfile
from pathlib import Path

import ktap
from commands import Process, run
from settings import ADDRESS

from lib import checked, shares, storage

USER, PASSWORD = "root", "selftest"


def shut_down():
    """Stop ksmbd, without letting a listener thread run in between.

    ksmbd wakes each one and then stops it, but holds no reference: a thread
    that exits first is used after it has been freed.
    """
    for thread in run("pgrep ksmbd-smbdirect").split():
        os.sched_setaffinity(int(thread), {0})
    run("taskset -c 0 chrt --fifo 1 ksmbd.control --shutdown")


@contextlib.contextmanager
def server(work):
    exported, config, users = work / "share", work / "ksmbd.conf", work / "users"
    exported.mkdir()
    # Without oplocks, the client cannot assume that nobody else changes a file.
    config.write_text(f"[share]\npath = {exported}\nread only = no\noplocks = no\n")
    run("modprobe ksmbd")
    run(["ksmbd.adduser", "-C", config, "-P", users, "-a", "-p", PASSWORD, USER])
    with Process(["ksmbd.mountd", "--nodetach", "-C", config, "-P", users]) as daemon:
        try:
            daemon.wait_until(lambda: ":445 " in run("rdma resource show cm_id"), "a listener")
            yield exported
        finally:
            shut_down()


def mount():
    options = f"rdma,vers=3.1.1,cache=loose,username={USER},password={PASSWORD}"
    return storage.mounted("cifs", f"//{ADDRESS}/share", options)


with tempfile.TemporaryDirectory() as directory, server(Path(directory)) as exported:
    ktap.main([*shares.Share(exported, mount).cases(), *checked.last_cases()])
