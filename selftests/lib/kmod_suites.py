# SPDX-License-Identifier: GPL-2.0
"""Runs the KUnit suites of a test module, and turns each of their cases into a KTAP case."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import ktap
from commands import run
from settings import BUILD, DEVICE

Case = tuple[str, Callable[[], None]]


def _verdict(report: str, number: int) -> None:
    """One case of a KUnit report, with the diagnostics that precede its result."""
    pattern = rf"((?:^(?!\s*(?:not )?ok ).*\n)*)^ +(not )?ok {number} (.*)"
    match = re.search(pattern, report, re.MULTILINE)
    ktap.check(match and not match[2] and "# SKIP" not in match[3], match[0] if match else report)


def _suite_cases(suite: str) -> Iterator[Case]:
    directory = Path("/sys/kernel/debug/kunit", suite)
    (directory / "run").write_text("1")
    report = (directory / "results").read_text()
    planned = re.findall(r"^ +1\.\.(\d+)", report, re.MULTILINE)
    names = dict(re.findall(r"^ +(?:not )?ok (\d+) (\w+)", report, re.MULTILINE))
    for number in range(1, int(planned[0]) + 1):
        yield names.get(str(number), suite), functools.partial(_verdict, report, number)


def cases(module: str, suites: Iterable[str]) -> list[Case]:
    """Loads the module, runs the suites on the device under test, and unloads it."""
    run(["insmod", BUILD / "kmod" / f"{module}.ko", f"device={DEVICE}"])
    try:
        return [case for suite in suites for case in _suite_cases(suite)]
    finally:
        run(["rmmod", module])
