# SPDX-License-Identifier: GPL-2.0
"""The cached Debian root, which holds the toolchain, QEMU and the guest's programs."""

import shutil
from pathlib import Path

from . import paths, sandbox, steps, variables

SUITE = "forky"
MIRROR = variables.get("MIRROR")
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")

_FORM = [
    "--format=directory",
    f"--keyring={KEYRING}",
    # A caching mirror may serve a Release file that has expired.
    '--aptopt=Acquire::Check-Valid-Until "false"',
]
_USUAL = "--variant=apt"

SHARED = paths.CACHE / f"root-{SUITE}-{steps.digest(MIRROR, _USUAL, *_FORM)}"


def bootstrap(root: Path, *options: str) -> None:
    """Make a root with mmdebstrap, so that it is either whole or absent."""
    sandbox.require(
        {"mmdebstrap": bool(shutil.which("mmdebstrap")), "debian-archive-keyring": KEYRING.exists()}
    )
    steps.say(f"making a Debian {SUITE} root in {root}")
    partial = Path(f"{root}.partial")
    steps.output(*sandbox.as_root(), "rm", "-rf", "--one-file-system", partial)
    # To a caller that is already root, this mode only means private mounts.
    command = ["mmdebstrap", "--mode=unshare", *(options or [_USUAL]), *_FORM]
    command += [SUITE, str(partial), *MIRROR.split()]
    steps.step("making the root", [*sandbox.as_root(), *command], Path(f"{root}.log"))
    # Installing a server must not start it on the host.
    policy = partial / "usr/sbin/policy-rc.d"
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)
    partial.rename(root)


def ensure() -> Path:
    """Return the shared root, first making it if need be."""
    if not SHARED.exists():
        with steps.locked(SHARED):
            if not SHARED.exists():
                bootstrap(SHARED)
    return SHARED
