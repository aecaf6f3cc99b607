# SPDX-License-Identifier: GPL-2.0
"""Loading and unloading ferrule.ko, and reading what it logs."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import links
from commands import run
from settings import ADDRESS, NETDEV

SYSFS = Path("/sys/module/ferrule")


def parameter(name: str) -> str:
    """A parameter of the loaded module."""
    return (SYSFS / "parameters" / name).read_text().strip()


def unload() -> None:
    """Remove the module, and so its links, if it is loaded."""
    if SYSFS.exists():
        run("rmmod ferrule")


def load(parameters: str = "") -> None:
    """Load the module afresh, with parameters such as "local_copy=0 gso=0", and add fer0."""
    unload()
    run(f"modprobe ferrule {parameters}")
    links.add("fer0", NETDEV)
    links.wait_gid("fer0", ADDRESS)


def restore() -> None:
    """Bring back the module and fer0 as the test found them."""
    load(os.environ.get("FERRULE_MODULE", ""))


@contextlib.contextmanager
def reloaded(parameters: str = "") -> Iterator[None]:
    """The module with these parameters, and fer0, for the length of a block."""
    try:
        load(parameters)
        yield
    finally:
        restore()


@contextlib.contextmanager
def unloaded() -> Iterator[None]:
    """No module at the start of a block, which may load and unload it as it likes."""
    try:
        unload()
        yield
    finally:
        restore()


class KernelLog:
    """What the kernel logs after this object is made."""

    def __init__(self) -> None:
        self._fd = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(self._fd, 0, os.SEEK_END)
        self._text = ""

    def __del__(self) -> None:
        os.close(self._fd)

    def text(self) -> str:
        """The messages so far, one a line."""
        with contextlib.suppress(BlockingIOError):
            while True:
                record = os.read(self._fd, 8192).decode(errors="replace")
                self._text += record.partition(";")[2].splitlines()[0] + "\n"
        return self._text
