# SPDX-License-Identifier: GPL-2.0
"""Where things are. The host, the root and the guest all use the same paths."""

import os
from pathlib import Path

HARNESS = Path(__file__).resolve().parent
SELFTESTS = HARNESS.parent
CHECKOUT = SELFTESTS.parent
BUILD = CHECKOUT / "build"
LOGS = BUILD / "logs"

_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("FERRULE_CACHE") or _USER_CACHE / "ferrule").expanduser().resolve()

# Inside the root: the root again, without the host directories mounted on it.
GUEST_ROOT = Path("/run/guest-root")


def shares() -> list[Path]:
    """The host directory that SHARE= names, if any."""
    share = os.environ.get("FERRULE_SHARE")
    return [Path(share).expanduser().resolve()] if share else []
