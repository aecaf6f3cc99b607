# SPDX-License-Identifier: GPL-2.0
"""The cached Debian root, which holds the toolchain, QEMU and the guest's programs."""

import os
import re
import shutil
from pathlib import Path

from . import paths, sandbox, steps, ucx

SUITE = "forky"
SERIES = "7.2"
MIRROR = os.environ.get("FERRULE_MIRROR", "")
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")

_SOURCE_PACKAGE = f"linux-source-{SERIES}"
_BOOTSTRAP = [
    "--variant=apt",
    "--format=directory",
    f"--keyring={KEYRING}",
    # A caching mirror may serve a Release file that has expired.
    '--aptopt=Acquire::Check-Valid-Until "false"',
]


def _missing(root: Path) -> list[str]:
    lines = (paths.HARNESS / "packages.txt").read_text().splitlines()
    wanted = {_SOURCE_PACKAGE, *(line.partition("#")[0].strip() for line in lines)} - {""}
    status = (root / "var/lib/dpkg/status").read_text(errors="replace")
    installed = re.findall(r"^Package: (\S+)\n(?:.+\n)*?Status: \w+ ok installed$", status, re.M)
    return sorted(wanted - set(installed))


def _bootstrap(root: Path) -> None:
    sandbox.require(
        {"mmdebstrap": bool(shutil.which("mmdebstrap")), "debian-archive-keyring": KEYRING.exists()}
    )
    steps.say(f"making a Debian {SUITE} root in {root}")
    partial = Path(f"{root}.partial")
    steps.output(*sandbox.as_root(), "rm", "-rf", "--one-file-system", partial)
    # To a caller that is already root, this mode only means private mounts.
    command = ["mmdebstrap", "--mode=unshare", *_BOOTSTRAP, SUITE, str(partial), *MIRROR.split()]
    steps.step("making the root", [*sandbox.as_root(), *command], Path(f"{root}.log"))
    # Installing a server must not start it on the host.
    policy = partial / "usr/sbin/policy-rc.d"
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)
    partial.rename(root)


def _install(root: Path, packages: list[str]) -> None:
    def inside(title: str, *program: str) -> str:
        return steps.step(title, sandbox.command(root, program), Path(f"{root}.log"))

    steps.say(f"installing into the root: {' '.join(packages)}")
    inside("finishing an interrupted installation", "dpkg", "--configure", "--pending")
    inside("reading package lists", "apt-get", "update", "--error-on=any")
    if _SOURCE_PACKAGE in packages:
        offered = inside("looking for the kernel", "apt-cache", "pkgnames", "linux-source-").split()
        if _SOURCE_PACKAGE not in offered:
            raise steps.Error(
                f"Debian {SUITE} no longer carries Linux {SERIES}; it has "
                f"{', '.join(sorted(offered)) or 'no kernel source'}.\n"
                "Set MIRROR= to a snapshot of the archive from the date in "
                "Documentation/testing.rst."
            )
    options = ["-y", "--no-install-recommends", "--no-upgrade"]
    options += ["-o", "Dpkg::Options::=--force-unsafe-io"]
    inside("installing packages", "apt-get", "install", *options, *packages)
    inside("removing downloads", "apt-get", "clean")


def ensure() -> Path:
    """Return the root, first making it or adding the packages that it lacks."""
    root = paths.CACHE / f"root-{SUITE}-{steps.digest(MIRROR, *_BOOTSTRAP)}"
    if not root.exists() or _missing(root):
        with steps.locked(root):
            if not root.exists():
                _bootstrap(root)
            if packages := _missing(root):
                _install(root, packages)
    ucx.ensure(root)
    return root
