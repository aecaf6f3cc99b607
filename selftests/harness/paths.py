# SPDX-License-Identifier: GPL-2.0
"""Where things are. The host, the root and the guest all use the same paths."""

import os
from pathlib import Path

HARNESS = Path(__file__).resolve().parent
SELFTESTS = HARNESS.parent
CHECKOUT = SELFTESTS.parent
BUILD = CHECKOUT / "build"
LOGS = BUILD / "logs"

# An unpacked bundle stands in for a checkout, and brings its root and its kernel.
MANIFEST = CHECKOUT / "bundle.json"
BUNDLED = MANIFEST.exists()

_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
_DEFAULT_CACHE = BUILD / "cache" if BUNDLED else _USER_CACHE / "ferrule"
CACHE = Path(os.environ.get("FERRULE_CACHE") or _DEFAULT_CACHE).expanduser().resolve()

# Inside the root: the root again, without the host directories mounted on it.
GUEST_ROOT = Path("/run/guest-root")
