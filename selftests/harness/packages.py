# SPDX-License-Identifier: GPL-2.0
"""Installing Debian packages into a root: the groups of packages.txt, when first needed."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from . import architecture, paths, root, sandbox, steps, ucx

# The root that this process is in.
HERE = Path("/")

# Over 500 MB that come with rust-src and bindgen, and that nothing reads.
_UNUSED = (
    "/usr/src/rustc-*/src/tools/*",
    "/usr/src/rustc-*/compiler/*",
    "/usr/lib/llvm-*/lib/libclang*.a",
)
_INSTALL = [
    *("apt-get", "install", "-y", "--no-install-recommends", "--no-upgrade"),
    *("-o", "Dpkg::Options::=--force-unsafe-io"),
    *(f"-oDpkg::Options::=--path-exclude={pattern}" for pattern in _UNUSED),
]


def groups() -> dict[str, list[str]]:
    """The packages of each group."""
    text = re.sub("#.*", "", (paths.HARNESS / "packages.txt").read_text())
    found = {name: body.split() for name, body in re.findall(r"\[(\w+)\]([^[]*)", text)}
    found["run"].append(architecture.host().qemu_package)
    return found


def installed(system: Path = HERE) -> set[str]:
    """The names of a root's packages."""
    status = (system / "var/lib/dpkg/status").read_text(errors="replace")
    return set(re.findall(r"^Package: (\S+)\n(?:.+\n)*?Status: \w+ ok installed$", status, re.M))


def versions(*packages: str) -> str:
    """The version of each package here, one a line."""
    return steps.output("dpkg-query", "-W", "-f", "${Package} ${Version}\n", *packages)


def _inside(system: Path, title: str, *program: str) -> None:
    command = program if system == HERE else sandbox.command(system, program)
    steps.step(title, command, paths.LOGS / "packages.log")


def install(system: Path, names: Iterable[str]) -> None:
    """Install packages, by name or as files, in a root that nobody else is changing."""
    _inside(system, "finishing an interrupted installation", "dpkg", "--configure", "--pending")
    _inside(system, "reading package lists", "apt-get", "update", "--error-on=any")
    _inside(system, "installing packages", *_INSTALL, "--", *names)
    _inside(system, "removing downloads", "apt-get", "clean")


def add(names: Collection[str], system: Path = HERE) -> None:
    """Install those of the packages that a root lacks. A bundle is as it was made."""
    if paths.BUNDLED or set(names) <= installed(system):
        return
    with steps.locked(root.SHARED):
        if missing := sorted(set(names) - installed(system)):
            steps.say(f"installing into the root: {' '.join(missing)}")
            install(system, missing)


def need(*wanted: str, system: Path = HERE) -> None:
    """Have these groups in a root."""
    every = groups()
    add([name for group in wanted for name in every[group]], system)
    if "mpi" in wanted and not paths.BUNDLED and not (system / ucx.LAST_FILE).exists():
        with steps.locked(root.SHARED):
            _inside(system, "unpacking a UCX that has verbs", "sh", "-ec", ucx.SCRIPT)
