# SPDX-License-Identifier: GPL-2.0
"""What "make test" and "make test-full" consist of, and what TESTS= picks from that."""

import dataclasses
import functools
import re
from collections.abc import Sequence

from . import build, catalog, kernel, kunit, runner, steps
from .catalog import Run
from .results import Report
from .testbed import Setup

CHECKS = ("kunit",)


def _selection(text: str, runs: Sequence[Run]) -> list[str]:
    """Split TESTS=, which may also name tests by their paths."""
    words = text.replace(",", " ").split()
    names = [re.sub(r"^(\./)?selftests/|\.(c|py)$|/$", "", word) for word in words]
    for name in names:
        if name not in CHECKS and not any(run.matches(name) for run in runs):
            known = [*CHECKS, *dict.fromkeys(run.test for run in runs)]
            raise steps.Error(f"TESTS={name} names no test. There are: {' '.join(known)}")
    return names


def _build(setup: Setup, runs: Sequence[Run]) -> None:
    if setup.driver == "ferrule":
        build.module(setup.kernel)
    if runs:
        build.test_modules(setup.kernel)
        compiled = {str(build.USER / run.test) for run in runs if run.source.suffix == ".c"}
        build.programs(setup.kernel, ["helpers", *sorted(compiled)])


def run(setup: Setup, tests: str, full: bool) -> int:
    """Run the selection, or everything, and return the exit status."""
    runs = catalog.runs()
    names = _selection(tests, runs)
    checks = [check for check in CHECKS if check in names or not names]
    runs = [run for run in runs if not names or any(map(run.matches, names))]
    runs = [run for run in runs if full or not run.only_full]
    report = Report()

    for name in ("default", "debug") if full else (setup.kernel.name,):
        # The debug kernel is several times slower, so it runs the short forms.
        long = full and name == "default"
        here = dataclasses.replace(setup, kernel=kernel.ensure(name), long=long or setup.long)
        chosen = [run for run in runs if run.kernel in (None, name)]
        if report.attempt(f"[{name}] build", functools.partial(_build, here, chosen)):
            if "kunit" in checks and setup.driver == "ferrule":
                kunit.run(here, report)
            runner.run_all(here, chosen, report, verbose=bool(names))
    return report.close()
