# SPDX-License-Identifier: GPL-2.0
"""UCX's settings, for the tests that use it directly and through MPI."""

import driver
from settings import DEVICE

# RC needs UD beside it, to exchange addresses.
TRANSPORTS = {"rc_verbs": "rc_verbs,ud_verbs", "ud_verbs": "ud_verbs"}
# UCX releases its UD buffers before their queue pair; see checking.rst.
LATE_DATAGRAM = "a message came for a receive whose key is not"


def environment(transport: str, on_demand: bool) -> dict[str, str]:
    """Confine UCX to the transport, on the device under test."""
    # UCX may reuse the buffer of a connection request too early; see checking.rst.
    checking = driver.SYSFS.exists() and driver.parameter("check") == "1"
    return ({"UCX_UD_VERBS_TX_MIN_INLINE": "128"} if checking else {}) | {
        "UCX_TLS": TRANSPORTS[transport],
        "UCX_NET_DEVICES": f"{DEVICE}:1",
        # Probing for GPUs takes long under emulation.
        "UCX_MODULES": "ib",
        # A strong fence needs a key that UCX can make only on mlx5.
        "UCX_FENCE_MODE": "weak",
        "UCX_REG_NONBLOCK_MEM_TYPES": "host" if on_demand else "",
        # Left to itself, UCX copies all UD traffic through pinned buffers.
        "UCX_ZCOPY_THRESH": "1024" if on_demand and transport == "ud_verbs" else "auto",
    }
