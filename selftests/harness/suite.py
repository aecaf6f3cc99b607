# SPDX-License-Identifier: GPL-2.0
"""What "make test" and "make test-full" consist of, and what TESTS= picks from that."""

import dataclasses
import os
import re
from collections.abc import Callable, Sequence

from . import (
    build,
    catalog,
    docs,
    examples,
    kernel,
    kunit,
    lint,
    package,
    provider,
    runner,
    selfcheck,
    sim,
    steps,
)
from .catalog import Run
from .machine import Machine
from .results import Report
from .testbed import Setup

CHECKS = ("harness", "lint", "docs", "sim", "kunit")

# What the next kernel series, built with few options, must pass.
SMOKE_TESTS = ("module/smoke", "module/beside_rxe", "module/parameters")


def _selection(text: str, runs: Sequence[Run], others: Sequence[str]) -> list[str]:
    """Split TESTS=, which may also name tests by their paths."""
    words = text.replace(",", " ").split()
    names = [re.sub(r"^(\./)?selftests/|\.(c|py)$|/$", "", word) for word in words]
    for name in names:
        if name not in others and not any(run.matches(name) for run in runs):
            known = [*others, *dict.fromkeys(run.test for run in runs)]
            raise steps.Error(f"TESTS={name} names no test. There are: {' '.join(known)}")
    return names


def _on_kernel(
    setup: Setup, runs: Sequence[Run], unit: bool, report: Report, verbose: bool
) -> None:
    ours = setup.driver == "ferrule"
    try:
        if ours and (runs or unit):
            build.module(setup.kernel)
        if runs:
            build.test_modules(setup.kernel)
            if any((run.provider or setup.provider) == "ferrule" for run in runs):
                provider.build()
            compiled = {str(build.USER / run.test) for run in runs if run.source.suffix == ".c"}
            build.programs(setup.kernel, ["helpers", *sorted(compiled)])
    except steps.Error as error:
        report.fail(f"[{setup.kernel.name}] build", error)
        return
    if ours and unit:
        kunit.run(setup, report)
    runner.run_all(setup, runs, report, verbose)


def _smoke(setup: Setup, runs: Sequence[Run], unit: bool, report: Report, verbose: bool) -> None:
    try:
        newer = dataclasses.replace(setup, kernel=kernel.ensure(kernel.NEXT_SERIES))
    except steps.Error as error:
        report.fail(f"[{kernel.NEXT_SERIES}] kernel", error)
    else:
        _on_kernel(newer, runs, unit, report, verbose)


def _in_guests(
    setup: Setup, runs: Sequence[Run], unit: bool, full: bool, report: Report, verbose: bool
) -> None:
    for name in ("default", "debug") if full else (setup.kernel.name,):
        chosen = [run for run in runs if run.kernel in (None, name)]
        if chosen or unit:
            # The debug kernel is several times slower, so it runs the short forms.
            long = setup.long or (full and name == "default")
            here = dataclasses.replace(setup, kernel=kernel.ensure(name), long=long)
            _on_kernel(here, chosen, unit, report, verbose)
            if full and name == "default" and setup.provider != "ferrule":
                short = dataclasses.replace(here, long=setup.long)
                _on_kernel(short, catalog.twins(chosen), False, report, verbose)
    smoke = [run for run in runs if run.test in SMOKE_TESTS and run.machine == Machine()]
    if full and (smoke or unit):
        _smoke(setup, smoke, unit, report, verbose)
    if runs and (case := os.environ.get("FERRULE_CASE")) and not report.selftest_cases:
        report.fail("CASE", steps.Error(f"no case that ran has {case!r} in its name"))


def run(setup: Callable[[], Setup], tests: str, full: bool) -> int:
    """Run the selection, or everything, and return the exit status.

    Calling `setup` builds the kernel, so only what needs a kernel calls it.
    """
    runs = catalog.runs()
    linters = lint.linters(lambda: setup().kernel)
    parts = [f"lint/{name}" for name in linters]
    parts += [f"package/{name}" for name in package.CHECKS]
    names = _selection(tests, runs, [*CHECKS, "package", *parts])
    checks = {name.partition("/")[0] for name in names or CHECKS}
    runs = [run for run in runs if not names or any(map(run.matches, names))]
    runs = [run for run in runs if full or not run.only_full]
    unit, verbose = "kunit" in checks, bool(names)
    report = Report()

    if "harness" in checks:
        selfcheck.run(report)
    if "lint" in checks:
        lint.run(linters, names, report)
    if "docs" in checks:
        report.attempt("docs/manual", docs.manual)
        report.attempt("docs/rustdoc", lambda: docs.rustdoc(setup().kernel))
        report.attempt("docs/examples", lambda: examples.check(build.built(setup().kernel)))
    if "sim" in checks:
        sim.run(report, full, verbose)
    if runs or unit:
        _in_guests(setup(), runs, unit, full, report, verbose)
    if "package" in checks or (full and not names):
        package.run(names, report)
    return report.close()
