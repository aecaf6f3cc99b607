# SPDX-License-Identifier: GPL-2.0
"""Running programs under the layer without the command, and reading what it has recorded."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import ktap
from settings import BUILD

sys.path.append(str(Path(__file__).resolve().parents[3] / "tools/command"))
from ferrule.reports import frames, onsite, records  # noqa: E402

DIRECTORY = Path(tempfile.mkdtemp())
RECORDS = DIRECTORY / onsite.RECORDS
REPORT = DIRECTORY / "report"
name_frames = frames.name

(DIRECTORY / onsite.LIBRARY).symlink_to((BUILD / "layer" / onsite.LIBRARY).resolve(strict=True))
# The real one takes seconds in an emulator. check/command has it.
REPORT.symlink_to("/bin/false")


def fresh() -> dict[str, str]:
    """Forget all findings, and return the variables that load the layer."""
    RECORDS.write_text("")
    return onsite.preloading(str(DIRECTORY), None)


@contextmanager
def trapping(script: str) -> Iterator[None]:
    """As with --trap, where this shell script prints the errors. Its $1 is "pid-time"."""
    usual, trap = REPORT.rename(DIRECTORY / "usual"), DIRECTORY / "trap"
    REPORT.write_text(f"#!/bin/sh\n{script}\n")
    REPORT.chmod(0o755)
    trap.touch()
    try:
        yield
    finally:
        trap.unlink()
        usual.replace(REPORT)


def findings() -> list[records.Finding]:
    """All since `fresh`. It is a failure if the layer has missed any."""
    # A process that still runs may be in the middle of a line.
    lines, newline, _ = RECORDS.read_bytes().rpartition(b"\n")
    found = records.of_layer(lines + newline)
    ktap.equal(found.lost, [], "what the layer lost")
    return found.findings


def errors() -> list[str]:
    """The rules of those that are errors."""
    return [each["rule"] for each in findings() if each["severity"] == "error"]
