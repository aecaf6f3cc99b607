# SPDX-License-Identifier: GPL-2.0
"""The host's side of the three benchmarks, which leave their results in build/bench."""

import dataclasses
import os
import shlex
from pathlib import Path

from . import paths, provider, session, sim, steps, variables
from .machine import Machine
from .session import Verdict
from .testbed import Setup

_OUT = paths.BUILD / "bench"
_NATIVE_HEADER = """\
.. SPDX-License-Identifier: GPL-2.0
.. Written by make bench-native. Do not edit.
"""


def _processors() -> str:
    cpu = Path("/proc/cpuinfo").read_text().partition("model name\t: ")[2].partition("\n")[0]
    return f"{cpu or os.uname().machine}, {os.cpu_count()} CPUs"


def _in_guest(setup: Setup, program: str, timeout: int) -> int:
    _OUT.mkdir(exist_ok=True)
    machine = dataclasses.replace(setup.machine, boot=f"dma_debug=off {setup.machine.boot}")
    script = shlex.join(["env", f"FERRULE_OUT={_OUT}", f"FERRULE_HOST_CPU={_processors()}"])
    script += f" {program}"
    return session.run(
        dataclasses.replace(setup, machine=machine), "bench", script, timeout, Verdict()
    )


def timed(setup: Setup, timeout: int) -> int:
    """Time the drivers side by side."""
    if status := _in_guest(setup, f"selftests/bench/run.py {variables.get('ARGS')}", timeout):
        return status
    # Plotting would be slow in an emulated guest.
    report = paths.SELFTESTS / "bench/report.py"
    libraries = f"PYTHONPATH={paths.SELFTESTS / 'lib'}"
    print(steps.output("env", libraries, "python3", "-B", report, _OUT / "results.json"), end="")
    steps.say(f"the table, the JSON and the plots are in {_OUT}")
    return 0


def counted(setup: Setup, timeout: int) -> int:
    """Count what each driver does for an operation, Ferrule with both providers."""
    provider.build(setup.kernel.processor)
    machine = Machine(boot=setup.machine.boot, counting=True)
    setup = dataclasses.replace(setup, machine=machine, driver="ferrule", provider="ferrule")
    stock = provider.LINK_TYPES["rxe"]
    return _in_guest(setup, f"FERRULE_LINK_TYPE={stock} selftests/bench/count.py", timeout)


def native() -> int:
    """make bench-native."""
    table = f"Host: {_processors()}.\n\n{sim.bench()}"
    print(table, end="")
    _OUT.mkdir(exist_ok=True)
    (_OUT / "native.inc").write_text(f"{_NATIVE_HEADER}\n{table}")
    return 0
