#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""NIXL, over the UCX that its wheel brings.

ferrule-run: packages="python3-numpy python3-pip" setup=nixl.sh only=full
"""

from pathlib import Path

import ktap
from commands import run

from lib import traffic, ucp

PROGRAM = Path(__file__).parent / "bin/nixl_pair.py"
SIZES = (1, 200, 4097, 70001, (4 << 20) + 1)


def write_and_read():
    with traffic.carried(2 * sum(SIZES)):
        output = run([PROGRAM, *SIZES], env=ucp.environment("rc_verbs", False), timeout=280)
    ktap.contains(output, f"verified {2 * sum(SIZES)} bytes")


ktap.main([write_and_read])
