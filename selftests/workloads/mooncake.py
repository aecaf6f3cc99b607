#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Mooncake's transfer engine, which finds no adapter on a kernel without NUMA.

ferrule-run: kernel=debian packages="libcurl4t64 python3.13 python3-pip" setup=mooncake.sh
"""

from pathlib import Path

import ktap
from commands import run
from settings import ADDRESS, DEVICE

from lib import traffic

PROGRAM = Path(__file__).parent / "bin/mooncake_pair.py"
SIZES = (1, 200, 4097, 70001, (4 << 20) + 1)


def write_and_read():
    with traffic.carried(2 * sum(SIZES)):
        output = run(["python3.13", PROGRAM, ADDRESS, DEVICE, *SIZES], timeout=280)
    ktap.contains(output, f"verified {2 * sum(SIZES)} bytes")


ktap.main([write_and_read])
