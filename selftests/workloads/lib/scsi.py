# SPDX-License-Identifier: GPL-2.0
"""What iSER and SRP share: a disk of the kernel's SCSI target, and finding it again."""

import contextlib
import tempfile
from pathlib import Path

from commands import run, wait_for

from lib import configfs

TARGET = configfs.ROOT / "target"


def backstore(stack: contextlib.ExitStack, size: int) -> tuple[Path, Path]:
    """A file in memory, and the target's object for it."""
    run("modprobe -a target_core_file sd_mod")
    file = stack.enter_context(tempfile.NamedTemporaryFile())
    file.truncate(size)
    adapter = configfs.directory(stack, TARGET / "core/fileio_0")
    control = f"fd_dev_name={file.name},fd_dev_size={size}"
    return Path(file.name), configfs.directory(stack, adapter / "disk", control=control, enable=1)


def export(stack: contextlib.ExitStack, group: Path, store: Path) -> Path:
    """Make the backstore unit 0 of a portal group."""
    unit = configfs.directory(stack, group / "lun/lun_0")
    configfs.link(stack, unit / "disk", store)
    return unit


def disks() -> list[Path]:
    """The guest's SCSI disks."""
    return list(Path("/dev").glob("sd?"))


def new_disk() -> Path:
    """Wait for the only one."""
    wait_for(disks, "a SCSI disk")
    return disks()[0]
