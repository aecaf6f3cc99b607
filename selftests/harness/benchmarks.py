# SPDX-License-Identifier: GPL-2.0
"""The host's side of the benchmarks, which leave their results in build/bench."""

import dataclasses
import os
import shlex
from pathlib import Path

from . import paths, provider, session, sim, steps, variables
from .machine import Machine
from .session import Verdict
from .testbed import Setup

_OUT = paths.BUILD / "bench"
# One for each of four drivers, at each of two MTUs.
_SPARE_CABLES = 8
_NATIVE_HEADER = """\
.. SPDX-License-Identifier: GPL-2.0
.. Written by make bench-native. Do not edit.
"""


def _processors() -> str:
    cpu = Path("/proc/cpuinfo").read_text().partition("model name\t: ")[2].partition("\n")[0]
    return f"{cpu or os.uname().machine}, {os.cpu_count()} CPUs"


def _in_guest(setup: Setup, machine: Machine, program: str, timeout: int) -> int:
    """Run a program with both of Ferrule's providers at hand."""
    _OUT.mkdir(exist_ok=True)
    provider.build(setup.kernel.processor)
    machine = dataclasses.replace(machine, boot=f"dma_debug=off {setup.machine.boot}")
    setup = dataclasses.replace(setup, machine=machine, driver="ferrule", provider="ferrule")
    told = [f"FERRULE_OUT={_OUT}", f"FERRULE_HOST_CPU={_processors()}"]
    told += [f"FERRULE_LINK_TYPE={provider.LINK_TYPES['rxe']}"]
    return session.run(setup, "bench", f"env {shlex.join(told)} {program}", timeout, Verdict())


def timed(setup: Setup, timeout: int, *, guests: bool = False) -> int:
    """Time the drivers side by side, in one guest or between two."""
    if setup.machine.guests > 1:
        raise steps.Error("a benchmark chooses its own guests: make bench-guests has two")
    machine = Machine("pair", spare_cables=_SPARE_CABLES) if guests else setup.machine
    program = f"selftests/bench/run.py {variables.get('ARGS')}"
    if status := _in_guest(setup, machine, program, timeout):
        return status
    # Plotting would be slow in an emulated guest.
    report = paths.SELFTESTS / "bench/report.py"
    libraries = f"PYTHONPATH={paths.SELFTESTS / 'lib'}"
    results = _OUT / ("guests.json" if guests else "results.json")
    print(steps.output("env", libraries, "python3", "-B", report, results), end="")
    steps.say(f"the table, the JSON and the plots are in {_OUT}")
    return 0


def counted(setup: Setup, timeout: int) -> int:
    """Count what each driver does for an operation."""
    return _in_guest(setup, Machine(counting=True), "selftests/bench/count.py", timeout)


def native() -> int:
    """make bench-native."""
    table = f"Host: {_processors()}.\n\n{sim.bench()}"
    print(table, end="")
    _OUT.mkdir(exist_ok=True)
    (_OUT / "native.inc").write_text(f"{_NATIVE_HEADER}\n{table}")
    return 0
