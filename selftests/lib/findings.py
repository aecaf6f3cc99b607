# SPDX-License-Identifier: GPL-2.0
"""What the checking mode has found on the device under test."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import ktap
from settings import DEVICE


def take(device: str = DEVICE) -> str:
    """The findings since the last call. Other drivers have none."""
    file = Path(f"/sys/kernel/debug/ferrule/{device}/findings")
    if not file.exists():
        return ""
    text = file.read_text()
    file.write_text("0")
    return text


@contextlib.contextmanager
def none(device: str = DEVICE) -> Iterator[None]:
    """Fail if the checking mode is on and finds something in the block."""
    take(device)
    yield
    found = take(device)
    ktap.check(not found, f"the checking mode found:\n{found}")
