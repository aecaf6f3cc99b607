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
    kernel_built,
    kernel_debian,
    kernels,
    kunit,
    lint,
    package,
    packages,
    paths,
    provider,
    runner,
    selfcheck,
    sim,
    steps,
    trials,
)
from .catalog import Run
from .machine import Machine
from .results import Report, Result
from .resume import Progress
from .testbed import Setup

CHECKS = ("harness", "lint", "docs", "sim", "kunit", "trials")

# What the other kernels of make test-full must pass.
_SMOKE_TESTS = ("module/smoke", "module/beside_rxe", "module/parameters")
_OTHER_KERNELS = {
    kernel_built.NEXT_SERIES: _SMOKE_TESTS,
    kernel_debian.NAME: ("workloads/mooncake",),
    "arm64": (*_SMOKE_TESTS, "keys", "odp"),
    "arm64-64k": (*_SMOKE_TESTS, "keys", "odp"),
}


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
    ours, processor = setup.driver == "ferrule", setup.kernel.processor
    for run in (run for run in runs if not run.machine.exists_for(processor)):
        report.record(f"[{setup.kernel.name}] {run.title}", Result(skipped=["no such machine"]))
    runs = [run for run in runs if run.machine.exists_for(processor)]
    try:
        if ours and (runs or unit):
            build.module(setup.kernel)
        if runs:
            # They need KUnit, which only our kernels are sure to have.
            if setup.kernel.name in kernel_built.NAMES:
                build.test_modules(setup.kernel)
            if any((run.provider or setup.provider) == "ferrule" for run in runs):
                provider.build(setup.kernel.processor)
            out = build.user(setup.kernel)
            compiled = {str(out / run.test) for run in runs if run.source.suffix == ".c"}
            build.programs(setup.kernel, ["helpers", *sorted(compiled)])
    except steps.Error as error:
        report.fail(f"[{setup.kernel.name}] build", error)
        return
    if ours and unit:
        report.part(f"[{setup.kernel.name}] kunit", lambda: kunit.run(setup, report))
    runner.run_all(setup, runs, report, verbose)


def _on_others(
    setup: Setup, runs: Sequence[Run], unit: bool, report: Report, verbose: bool
) -> None:
    for name, tests in _OTHER_KERNELS.items():
        chosen = [run for run in runs if any(map(run.matches, tests)) and run.kernel != "debug"]
        if name == kernel_built.NEXT_SERIES:
            chosen = [run for run in chosen if run.machine == Machine()]
        with_unit = unit and name != kernel_debian.NAME
        if not (chosen or with_unit):
            continue
        try:
            other = dataclasses.replace(setup, kernel=kernels.named(name))
        except steps.Error as error:
            report.fail(f"[{name}] kernel", error)
        else:
            _on_kernel(other, chosen, with_unit, report, verbose)


def _in_guests(
    setup: Setup, runs: Sequence[Run], unit: bool, full: bool, report: Report, verbose: bool
) -> None:
    for name in ("default", "debug") if full else (setup.kernel.name,):
        kind = name if name in ("debug", kernel_debian.NAME) else "default"
        chosen = [run for run in runs if run.kernel in (None, kind)]
        if chosen or unit:
            # The debug kernel is several times slower, so it runs the short forms.
            long = setup.long or (full and name == "default")
            booted = kernel_built.ensure(name) if full else setup.kernel
            here = dataclasses.replace(setup, kernel=booted, long=long)
            _on_kernel(here, chosen, unit, report, verbose)
            if full and name == "default" and setup.provider != "ferrule":
                short = dataclasses.replace(here, long=setup.long)
                _on_kernel(short, catalog.twins(chosen), False, report, verbose)
    if full:
        _on_others(setup, runs, unit, report, verbose)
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
    parts += [f"trials/{name}" for name in trials.EVERY]
    names = _selection(tests, runs, [*CHECKS, "package", *parts])
    checks = {name.partition("/")[0] for name in names or CHECKS}
    runs = [run for run in runs if not names or any(map(run.matches, names))]
    # A test that has only runs for make test-full gives the first when asked for by name.
    firsts = {run.test: run for run in reversed(runs) if run.test in names}
    runs = [run for run in runs if full or not run.only_full or run in firsts.values()]
    unit, verbose = "kunit" in checks, bool(names)
    resumable = full and not os.environ.get("FERRULE_CASE")
    report = Report(Progress(paths.BUILD / "passed", lint.sources()) if resumable else None)

    # All at once if all is to run, which is quicker.
    packages.need(
        *(["module", *(["tests", "mpi"] if runs else [])] if names else packages.groups())
    )
    if "harness" in checks:
        selfcheck.run(report)
    if "lint" in checks:
        lint.run(linters, names, report)
    if "docs" in checks:
        report.attempt("docs/manual", docs.manual)
        report.attempt("docs/rustdoc", lambda: docs.rustdoc(setup().kernel))
        report.attempt("docs/examples", lambda: examples.check(build.built(setup().kernel)))
    if "sim" in checks:
        report.part("sim", lambda: sim.run(report, full, verbose))
    if runs or unit:
        _in_guests(setup(), runs, unit, full, report, verbose)
    if "trials" in checks:
        trials.run(names, full, report)
    if "package" in checks or (full and not names):
        package.run(names, report)
    return report.close()
