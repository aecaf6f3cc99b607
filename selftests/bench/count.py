#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Count what each driver does for one operation, in a guest whose clock counts instructions.

Prints tables and writes counts.inc, which the manual includes.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from commands import run
from ktap import check

from lib.programs import BIN, kernel_module, parse
from lib.stage import STOCK, Stage
from lib.tables import DRIVERS, Table, number

HEADER = """\
.. SPDX-License-Identifier: GPL-2.0
.. Written by selftests/bench/count.py. Do not edit.
"""
PATHS = {"local": "One device", "wire": "Across veth"}
# By the names that bin/count.c prints.
OPERATIONS = {
    "write": "8 B WRITE",
    "list": "8 B WRITE, lists of 16",
    "read": "8 B READ",
    "long_write": "1 MiB WRITE",
    "long_read": "1 MiB READ",
}
QUANTITIES = {
    "instructions": "Instructions",
    "copies": "Copies of the payload",
    "calls": "System calls",
    "wakeups": "Wake-ups",
    "buffers": "Buffers sent to an interface",
}

Counts = dict[tuple[str, str], dict[str, float]]


def count(stage: Stage, driver: str, path: str) -> dict[str, float]:
    """Every quantity for every operation, by "operation.quantity"."""
    server, other = stage.ends(driver)
    client = other if path == "wire" else server
    figures = parse(run([BIN / "count", server.ns, server.address, client.ns, client.address]))
    if path == "wire":
        check(figures["write.buffers"] >= 1, f"nothing of {driver} crossed the link")
    return figures


def tables(counts: Counts) -> Iterator[Table]:
    """One for each quantity."""
    for quantity, title in QUANTITIES.items():
        rows = [
            [
                f"{place}, {label}",
                *(number(round(counts[s, path][f"{operation}.{quantity}"], 2)) for s in DRIVERS),
            ]
            for path, place in PATHS.items()
            for operation, label in OPERATIONS.items()
            if f"{operation}.{quantity}" in counts[STOCK, path]
        ]
        yield Table(quantity, title, ["For each", *DRIVERS.values()], rows)


def main() -> None:
    if not os.environ.get("FERRULE_COUNTING"):
        sys.exit("this machine's clock does not count instructions: use make bench-counts")
    counts: Counts = {}
    for driver in DRIVERS:
        # One at a time, so that no other's timers run.
        with kernel_module(), Stage(0) as stage:
            for path in PATHS:
                print(f"counting: {driver}, {path}", flush=True)
                counts[driver, path] = count(stage, driver, path)
    text = "\n".join(table.text() for table in tables(counts))
    print(f"\n{text}", end="")
    Path(os.environ["FERRULE_OUT"], "counts.inc").write_text(f"{HEADER}\n{text}")


if __name__ == "__main__":
    main()
