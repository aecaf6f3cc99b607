#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""iSCSI over RDMA, from open-iscsi and ib_iser to the kernel's target.

The target syncs a header before it has mapped it, which DMA debugging reports.

ferrule-run: packages=open-iscsi boot=dma_debug=off timeout=300 only=full
ferrule-run: packages=open-iscsi boot=dma_debug=off module="local_copy=0" timeout=300 only=full
ferrule-run: packages=open-iscsi boot=dma_debug=off module="check=1" timeout=600 only=full
"""

import contextlib
from pathlib import Path

import ktap
from commands import Process, run, wait_for
from settings import ADDRESS

from lib import configfs, disks, scsi

NAME = "iqn.2014-08.org.example:ferrule"
NODE = f"iscsiadm -m node -T {NAME} -p {ADDRESS}:3260 -I iser"


def target(stack):
    run("modprobe -a ib_isert ib_iser")
    backing, store = scsi.backstore(stack, disks.SIZE)
    fabric = configfs.directory(stack, scsi.TARGET / "iscsi")
    group = configfs.directory(stack, configfs.directory(stack, fabric / NAME) / "tpgt_1")
    scsi.export(stack, group, store)
    configfs.directory(stack, group / f"np/{ADDRESS}:3260", iser=1)
    settings = {"authentication": 0, "generate_node_acls": 1, "demo_mode_write_protect": 0}
    for name, value in settings.items():
        (group / "attrib" / name).write_text(f"{value}\n")
    (group / "enable").write_text("1\n")
    return backing


@contextlib.contextmanager
def session():
    run(f"{NODE} --login")
    try:
        yield scsi.new_disk()
    finally:
        run(f"{NODE} --logout")
        wait_for(lambda: not scsi.disks(), "the disk to go")


with contextlib.ExitStack() as stack:
    disk = disks.Disk(target(stack), session)
    Path("/etc/iscsi/initiatorname.iscsi").write_text(f"InitiatorName={NAME}:host\n")
    Path("/run/lock").mkdir(exist_ok=True)
    daemon = stack.enter_context(Process("iscsid --foreground"))
    daemon.wait_until(lambda: "ISCSIADM" in Path("/proc/net/unix").read_text(), "its socket")
    run(f"{NODE} -o new")
    ktap.main(disk.cases())
