# SPDX-License-Identifier: GPL-2.0
"""A device's port counters."""

from pathlib import Path

from settings import DEVICE


def read(device: str = DEVICE) -> dict[str, int]:
    """Every counter's present value."""
    directory = Path(f"/sys/class/infiniband/{device}/ports/1/hw_counters")
    # The core otherwise serves values that it cached up to 10 ms ago.
    (directory / "lifespan").write_text("0")
    return {f.name: int(f.read_text()) for f in directory.iterdir() if f.name != "lifespan"}


def since(before: dict[str, int], device: str = DEVICE) -> dict[str, int]:
    """How far every counter has moved from an earlier read()."""
    return {name: value - before[name] for name, value in read(device).items()}
