# SPDX-License-Identifier: GPL-2.0
"""Entering the root: private mounts, a PID namespace and chroot.

The PID namespace ends every process, QEMU included, when the command ends.
An ordinary user also gets a user namespace, and is root in it.
"""

import os
import re
import shutil
import ssl
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from . import architecture, paths, steps, variables

_PASSED_ON = re.compile(r"FERRULE_\w+|TERM|(?i:(https?|no)_proxy)")
# What the root needs to run, and where installing into it writes.
_SYSTEM = re.compile(
    r"/|/(dev|etc|proc|run|sys|usr|var|var/(cache|lib)|usr/(bin|include|lib|local|sbin|share|src))"
)


def as_root() -> list[str]:
    """The start of an unshare command line whose program runs as root."""
    if os.geteuid() == 0:
        return ["unshare"]
    # Packages own files under many ids, so one mapped id is only enough for a bundle.
    return ["unshare", "--map-root-user", *([] if paths.BUNDLED else ["--map-auto"])]


def can_share(directory: Path) -> bool:
    """Whether a host directory can be mounted at its own path, and hide nothing vital."""
    return not _SYSTEM.fullmatch(str(directory))


def require(packages: dict[str, bool]) -> None:
    """Install the host packages that are marked absent, or say how to."""
    missing = [name for name, present in packages.items() if not present]
    if not missing:
        return
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        names = " ".join(missing)
        raise steps.Error(f"this machine lacks {names}: run 'sudo apt-get install {names}'")
    steps.say(f"installing {' '.join(missing)} on this machine")
    # A broken third-party source fails the update, but seldom the installation.
    script = 'apt-get update; DEBIAN_FRONTEND=noninteractive apt-get install -y "$@"'
    command = ["sh", "-c", script, "sh", "--no-install-recommends", *missing]
    steps.step("installing host packages", command, paths.CACHE / "host.log")


def check_host() -> None:
    """Fail, with the remedy, unless this user can enter a root on this machine."""
    architecture.host()
    for path in (paths.CHECKOUT, paths.CACHE):
        if re.search(r"[\s:]", str(path)) and not paths.BUNDLED:
            raise steps.Error(f"the kernel cannot build in a path with a space or colon: {path}")
    for share in variables.shares():
        if not share.is_dir():
            raise steps.Error(f"SHARE={share} is not a directory")
        if not can_share(share):
            name = "OUTPUT in " if share == Path(variables.get("OUTPUT")).parent else "SHARE="
            raise steps.Error(f"{name}{share} would hide the guest's own; name a subdirectory")
    for written in (paths.CACHE, paths.BUILD):
        try:
            written.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise steps.Error(f"cannot make {written}: {error.strerror}") from None
        if not os.access(written, os.W_OK):
            raise steps.Error(f"this user cannot write to {written}")
    require({"uidmap": "--map-auto" not in as_root() or bool(shutil.which("newuidmap"))})
    try:
        steps.output(*as_root(), "--mount", "--pid", "--fork", "--mount-proc", "true")
    except steps.Error as error:
        remedy = (
            "A container needs CAP_SYS_ADMIN (docker run --privileged)."
            if os.geteuid() == 0
            else "An ordinary user needs user namespaces (Ubuntu restricts them with the sysctl\n"
            "kernel.apparmor_restrict_unprivileged_userns), util-linux 2.38, and ranges in\n"
            "/etc/subuid and /etc/subgid. Without those, run the same command with sudo."
        )
        raise steps.Error(f"cannot create namespaces: {error}{remedy}") from None


def command(root: Path, program: Sequence[str]) -> list[str]:
    """The host command that runs a program inside the root."""
    namespaces = ["--mount", "--pid", "--fork", "--kill-child"]
    # -m looks for modules in the current directory first, so that must not be the user's.
    enter = [sys.executable, "-B", "-m", "harness.sandbox", str(root)]
    place = ["env", "-C", str(paths.SELFTESTS), f"FERRULE_CACHE={paths.CACHE}"]
    return [*as_root(), *namespaces, *place, *enter, *program]


def _mount(root: Path, target: Path | str, *how: object) -> None:
    inside = root / Path(target).relative_to("/")
    inside.mkdir(parents=True, exist_ok=True)
    steps.output("mount", *how, inside)


def _enter() -> int:
    root, program = Path(sys.argv[1]), sys.argv[2:]
    # Only from a mount point can a program inside make mount namespaces of its own.
    _mount(root, "/", "--bind", root)
    _mount(root, "/run", "-t", "tmpfs", "tmpfs")
    _mount(root, paths.GUEST_ROOT, "--bind", root)
    _mount(root, "/proc", "-t", "proc", "proc")
    # Every run counts its PIDs from 1, so names made from them would clash in a shared /tmp.
    _mount(root, "/tmp", "-t", "tmpfs", "tmpfs")
    # Sorted, so that a directory never covers one below it.
    wanted = [*variables.shares(), *map(Path, variables.words("TREES"))]
    for directory in sorted({Path("/dev"), paths.CACHE, paths.CHECKOUT, *wanted}):
        _mount(root, directory, "--rbind", directory)
    # The host may have moved to another network since the root was made.
    if Path("/etc/resolv.conf").exists():
        (root / "etc/resolv.conf").touch()
        steps.output("mount", "--bind", "/etc/resolv.conf", root / "etc/resolv.conf")

    environment = {name: text for name, text in os.environ.items() if _PASSED_ON.fullmatch(name)}
    # A set-up command that downloads should trust whom the host does.
    if authorities := ssl.get_default_verify_paths().cafile:
        shutil.copy(authorities, root / "run/authorities.pem")
        environment["SSL_CERT_FILE"] = "/run/authorities.pem"
    environment |= {
        "PATH": "/usr/sbin:/usr/bin",
        "HOME": "/root",
        "LANG": "C.UTF-8",
        "DEBIAN_FRONTEND": "noninteractive",
        # For make's job server, in case SHARE= names /tmp itself.
        "MAKE_TMPDIR": "/run",
        "PYTHONPATH": str(paths.SELFTESTS),
        "FERRULE_CACHE": str(paths.CACHE),
    }
    os.chroot(root)
    os.chdir(paths.CHECKOUT)
    status = subprocess.call(program, env=environment)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    steps.exit_with(_enter)
