# SPDX-License-Identifier: GPL-2.0
"""The two ends of NVMe over Fabrics: nvmet-rdma and nvme-rdma."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import links
from commands import run, wait_for
from settings import DEBUG_KERNEL, DEVICE

from lib import configfs

NQN = "nqn.2014-08.org.example:ferrule"
PORT = 4420

_CONFIG = configfs.ROOT / "nvmet"
_CONTROLLERS = Path("/sys/class/nvme")


@contextlib.contextmanager
def disk(size: int) -> Iterator[tuple[Path, str]]:
    """A file in memory, and a loop device on it: nvmet gives a plain file 4 KiB blocks."""
    with tempfile.NamedTemporaryFile() as file:
        file.truncate(size)
        device = run(["losetup", "--find", "--show", "--sector-size=512", file.name]).strip()
        try:
            yield Path(file.name), device
        finally:
            run(["losetup", "--detach", device])


def _end_listener(adapter: str) -> None:
    """End a port's listener by removing its adapter, which keeps lockdep from a false report.

    Unlinking the port would destroy the listener under nvmet's configuration lock. A connection
    whose first command has come early takes that lock in its CM handler, and lockdep cannot tell
    that handler's mutex from the listener's.
    """
    if links.exists(adapter):
        links.delete(adapter)
        links.put_back(adapter)


@contextlib.contextmanager
def target(
    address: str, device: str, *, adapter: str = DEVICE, protected: bool = False
) -> Iterator[None]:
    """A subsystem that exports the block device at the address, perhaps with its tuples."""
    run("modprobe nvmet-rdma")
    with contextlib.ExitStack() as stack:
        subsystem = configfs.directory(stack, _CONFIG / "subsystems" / NQN, attr_allow_any_host=1)
        configfs.directory(stack, subsystem / "namespaces/1", device_path=device, enable=1)
        port = configfs.directory(
            stack,
            _CONFIG / "ports/1",
            addr_trtype="rdma",
            addr_adrfam="ipv4",
            addr_traddr=address,
            addr_trsvcid=PORT,
        )
        if protected:
            (subsystem / "attr_pi_enable").write_text("1\n")
            (port / "param_pi_enable").write_text("1\n")
        configfs.link(stack, port / "subsystems" / NQN, subsystem)
        if DEBUG_KERNEL:
            stack.callback(_end_listener, adapter)
        yield


@dataclass(frozen=True)
class Controller:
    """A connected controller with one namespace."""

    name: str

    @property
    def disk(self) -> Path:
        """The namespace's block device."""
        return Path(f"/dev/{self.name}n1")

    @property
    def exists(self) -> bool:
        """Whether the kernel still has the controller."""
        return (_CONTROLLERS / self.name).exists()

    def bytes_read(self) -> int:
        """How much has been read from the disk."""
        return 512 * int(Path("/sys/block", self.disk.name, "stat").read_text().split()[2])


@contextlib.contextmanager
def host(address: str) -> Iterator[Controller]:
    """A connection to target()."""
    run("modprobe nvme-rdma")
    # The keep-alive is long, because a busy machine can stop a guest for seconds.
    run(f"nvme connect -t rdma -a {address} -s {PORT} -n {NQN} --keep-alive-tmo=120")
    (path,) = _CONTROLLERS.iterdir()
    controller = Controller(path.name)
    try:
        wait_for(controller.disk.exists, f"{controller.disk}")
        yield controller
    finally:
        if controller.exists:
            (path / "delete_controller").write_text("1")
