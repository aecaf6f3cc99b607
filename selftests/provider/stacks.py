#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""With libferrule, a finding shows where its request was posted and its region registered.

ferrule-run: provider=ferrule module="check=1"
"""

import re
import shutil
import tempfile
from pathlib import Path

import findings
import ktap
from commands import run
from settings import BUILD

PROGRAM = BUILD / "provider/bin/stale"
TOOL = Path(__file__).resolve().parents[2] / "tools/findings/symbolize.py"


def offend(prepare=None):
    """The lines that the program printed, and its finding with names."""
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory, '-a "b"+0x1 $(touch x) \\\xe9')
        shutil.copy(PROGRAM, program)
        if prepare:
            run([*prepare, program])
        findings.take()
        lines = dict(map(str.split, run([program]).splitlines()))
        Path(directory, "findings").write_text(findings.take())
        return lines, run([TOOL, Path(directory, "findings")])


def has(text, pattern):
    ktap.check(re.search(pattern, text), f"no {pattern!r} in:\n{text}")


def functions_files_and_lines():
    lines, text = offend()
    has(text, "^stale-mr: ")
    for label, function in (("posted", "dispatch"), ("registered", "enrol")):
        has(text, rf"{label}: {function}\S* at .*stale.c:{lines[function]}\n +{label}: main at ")


def functions_alone_without_debugging_data():
    _, text = offend(["strip", "--strip-debug"])
    has(text, r"posted: dispatch\S* in /.*\+0x\w+\n")
    has(text, r"registered: enrol\S* in /.*\+0x\w+\n")


ktap.main([functions_files_and_lines, functions_alone_without_debugging_data])
