# SPDX-License-Identifier: GPL-2.0
"""Running selftests in as few boots as their needs allow."""

import dataclasses
import functools
import re
import shlex
from collections.abc import Sequence

from . import paths, results, steps, testbed
from .catalog import Run
from .extras import Extras
from .machine import Machine
from .results import Report, Result
from .streams import Streams
from .testbed import Job, Setup, Testbed

_DEBUG_SLOWDOWN = 4


def _file_name(*words: str) -> str:
    return re.sub(r"[^\w.=]+", "-", " ".join(words).strip())


def _load(run: Run) -> tuple[str, str]:
    """What runs must have in common to share one load of the module."""
    return run.provider or "", run.module


def _run_one(bed: Testbed, setup: Setup, run: Run, report: Report, verbose: bool) -> bool:
    kernel = setup.kernel.name
    program = run.source if run.source.suffix == ".py" else paths.BUILD / kernel / run.test
    timeout = run.timeout * (_DEBUG_SLOWDOWN if kernel == "debug" else 1)
    # On a switch, the first node reaches the others by ssh.
    nodes = range(2 if run.machine.kind == "pair" else 1)
    job = Job({node: Streams() if verbose else None for node in nodes})
    outcomes = bed.run(f"exec {shlex.quote(str(program))} 2>&1", timeout, job)

    result, log, details = Result(), "", ""
    for node, outcome in enumerate(outcomes):
        part = results.parse(outcome.output, outcome.status)
        if outcome.trouble:
            part.failed.append(re.split("[:;]", outcome.trouble)[0])
        label = f"node {node}: " if len(outcomes) > 1 else ""
        result.add(part, label)
        log += f"{label}{outcome.output}{outcome.kernel_log}"
        details += label if verbose else f"{label}{steps.tail(outcome.output, 200)}\n"
        details += f"{outcome.trouble or steps.tail(outcome.kernel_log, 20)}\n"
    (paths.LOGS / f"{_file_name(kernel, run.title)}.log").write_text(log)
    report.selftest_cases += result.passed + len(result.failed)
    report.record(f"[{kernel}] {run.title}", result, details)
    return not result.failed


def _run_boot(setup: Setup, queue: list[Run], report: Report, verbose: bool) -> None:
    """Take runs off the queue until one fails, since that may leave the guest in any state."""
    name = _file_name(setup.kernel.name, queue[0].title)
    with testbed.booted(setup, name) as bed:
        while queue:
            bed.load(queue[0].module, queue[0].provider)
            if not _run_one(bed, setup, queue.pop(0), report, verbose):
                return
        report.attempt(f"[{setup.kernel.name}] clean unload", bed.finish)


def _run_queue(setup: Setup, queue: list[Run], report: Report, verbose: bool) -> None:
    while queue:
        try:
            _run_boot(setup, queue, report, verbose)
        except steps.Error as error:
            # The guest or the module did not come up: runs that need the same would not.
            load = _load(queue[0])
            report.fail(f"[{setup.kernel.name}] {queue.pop(0).title}", error)
            for run in [run for run in queue if _load(run) == load]:
                queue.remove(run)
                report.record(f"[{setup.kernel.name}] {run.title}", Result(failed=["not run"]))


def run_all(setup: Setup, runs: Sequence[Run], report: Report, verbose: bool) -> None:
    """Run tests on one kernel. `verbose` shows their output as it comes."""
    queues: dict[tuple[Machine, Extras, str], list[Run]] = {}
    for run in runs:
        # A boot has not passed before its search for leaks, so one that is to be kept is short.
        area = run.source.parent.name if report.progress else ""
        queues.setdefault((run.machine, run.extras, area), []).append(run)
    for (machine, extras, area), queue in queues.items():
        here = dataclasses.replace(setup, machine=machine, extras=extras)
        boots = functools.partial(_run_queue, here, sorted(queue, key=_load), report, verbose)
        report.part(f"[{setup.kernel.name}] {area}", boots, *map(repr, queue))
