# SPDX-License-Identifier: GPL-2.0
"""The commands behind the Makefile's targets. Its variables arrive as FERRULE_NAME."""

import dataclasses
import functools
import os
import random
import shlex
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from . import (
    analyzer,
    build,
    card,
    docs,
    findings,
    kernel,
    lint,
    package,
    paths,
    provider,
    steps,
    suite,
    testbed,
)
from .machine import MACHINES, Machine
from .testbed import Setup

_RUN_SECONDS = 1800
_FOREVER = 10**8
_SEEDS = 2**32


def _variable(name: str, default: str = "") -> str:
    return os.environ.get(f"FERRULE_{name}") or default


def _choice(name: str, choices: Collection[str]) -> str:
    """A variable that must be one of the choices, the first by default."""
    value = _variable(name, next(iter(choices)))
    if value not in choices:
        raise steps.Error(f"{name}={value} is not one of: {', '.join(choices)}")
    return value


def _timeout(default: int) -> int:
    value = _variable("TIMEOUT", str(default))
    if not value.isdecimal() or int(value) == 0:
        raise steps.Error(f"TIMEOUT={value} is not a number of seconds")
    return int(value)


def _deferred_setup() -> Callable[[], Setup]:
    """Check the variables now, and return a function that builds the kernel when first called."""
    machine = Machine(_choice("MACHINE", MACHINES), _variable("BOOT"))
    driver = _choice("DRIVER", testbed.DEVICES)
    own = _choice("PROVIDER", provider.LINK_TYPES)
    if own == "ferrule" and driver != "ferrule":
        raise steps.Error(
            "PROVIDER=ferrule opens only Ferrule, and does not go with another DRIVER"
        )
    name = _choice("KERNEL", kernel.NAMES)
    paths.LOGS.mkdir(parents=True, exist_ok=True)
    (paths.BUILD / "versions.txt").write_text(kernel.versions())
    long = _variable("LONG") == "1"
    return functools.cache(lambda: Setup(kernel.ensure(name), machine, driver, own, long=long))


def _setup() -> Setup:
    return _deferred_setup()()


def _build_everything(setup: Setup) -> None:
    if setup.driver == "ferrule":
        build.module(setup.kernel)
    for part in (build.test_modules, build.programs):
        try:
            part(setup.kernel)
        except steps.Error as error:
            # The command may well need none of it.
            steps.say(f"{error}\nGoing on without that.")


def _check_seed() -> int | None:
    """The seed of the checking mode, or None without CHECK=1."""
    if _choice("CHECK", ("0", "1")) == "0":
        return None
    if _variable("DRIVER", "ferrule") != "ferrule":
        raise steps.Error("CHECK=1 is a mode of Ferrule, and does not go with another DRIVER")
    seed = _variable("SEED", str(random.randrange(_SEEDS)))
    if not seed.isdecimal() or int(seed) >= _SEEDS:
        raise steps.Error(f"SEED={seed} is not a number below {_SEEDS}")
    findings.SAVED.unlink(missing_ok=True)
    steps.say(f"checking with SEED={int(seed)}")
    return int(seed)


def _session(setup: Setup, name: str, script: str, timeout: int, seed: int | None = None) -> int:
    """Boot, load the driver, run a script with its output shown, and return its status.

    A seed turns the checking mode on, and any finding then makes the status a failure.
    """
    checking = "" if seed is None else f"check=1 check_seed={seed} "
    if setup.provider == "ferrule":
        provider.build()
    with testbed.booted(setup, name) as bed:
        if mtu := card.interface_mtu():
            bed.must("setting the card's MTU", f"ip link set $FERRULE_NETDEV mtu {mtu}")
        bed.load(checking + card.parameters() + _variable("MODULE"))
        outcomes = bed.run(script, timeout, echo=True)
        try:
            # They may well explain a time-out.
            found = seed is not None and findings.collect(bed, seed)
        finally:
            for outcome in outcomes:
                if outcome.trouble:
                    raise steps.Error(outcome.trouble)
        bed.finish()
    return max(outcome.status or 0 for outcome in outcomes) or int(found)


def run() -> int:
    """make run."""
    if not (script := _variable("CMD")):
        raise steps.Error("nothing to run: try make run CMD='ibv_devinfo -v'")
    timeout, seed = _timeout(_RUN_SECONDS), _check_seed()
    setup = _setup()
    _build_everything(setup)
    return _session(setup, "run", script, timeout, seed)


def shell() -> int:
    """make shell."""
    if not sys.stdin.isatty():
        raise steps.Error("make shell needs a terminal; make run CMD='...' does not")
    setup = dataclasses.replace(_setup(), terminal=True)
    if setup.machine.kind == "pair":
        raise steps.Error("one terminal cannot serve the two guests of MACHINE=pair")
    seed = _check_seed()
    _build_everything(setup)
    steps.say("booting; leave the shell to stop the guest")
    columns, rows = os.get_terminal_size(sys.stdin.fileno())
    script = f"exec <>/dev/hvc0 >&0 2>&0; stty rows {rows} cols {columns}; bash -i; exit 0"
    return _session(setup, "shell", script, _FOREVER, seed)


def bench() -> int:
    """make bench."""
    setup = _setup()
    machine = Machine(setup.machine.kind, f"dma_debug=off {setup.machine.boot}")
    _build_everything(setup)
    out = paths.BUILD / "bench"
    out.mkdir(exist_ok=True)
    cpu = Path("/proc/cpuinfo").read_text().partition("model name\t: ")[2].partition("\n")[0]
    script = shlex.join(
        ["env", f"FERRULE_OUT={out}", f"FERRULE_HOST_CPU={cpu}, {os.cpu_count()} CPUs"]
    )
    script += f" selftests/bench/run.py {_variable('ARGS')}"
    setup = dataclasses.replace(setup, machine=machine)
    if status := _session(setup, "bench", script, _timeout(4 * _RUN_SECONDS)):
        return status
    # Plotting would be slow in an emulated guest.
    report = paths.SELFTESTS / "bench/report.py"
    libraries = f"PYTHONPATH={paths.SELFTESTS / 'lib'}"
    print(steps.output("env", libraries, "python3", "-B", report, out / "results.json"), end="")
    steps.say(f"the table, the JSON and the plots are in {out}")
    return 0


def test(full: bool) -> int:
    """make test and make test-full."""
    if _variable("CHECK") == "1":
        raise steps.Error("CHECK=1 is for make run; TESTS=check tests the checking mode")
    if _variable("CASE") and not _variable("TESTS"):
        raise steps.Error("CASE= picks among the cases of the tests that TESTS= names")
    return suite.run(_deferred_setup(), _variable("TESTS"), full)


def module() -> int:
    """make module."""
    build.module(_setup().kernel)
    return 0


def demo() -> int:
    """make demo."""
    setup = _setup()
    build.module(setup.kernel)
    steps.say("booting a guest")
    return _session(setup, "demo", "tools/demo.py", _timeout(_RUN_SECONDS))


def documents() -> int:
    """make docs."""
    docs.manual()
    docs.rustdoc(_setup().kernel)
    steps.say(f"open {docs.OUT}/manual/index.html or {docs.OUT}/rust/rdma/index.html")
    return 0


def distribution() -> int:
    """make package."""
    for made in package.build():
        print(made)
    return 0


def reformat() -> int:
    """make format."""
    lint.reformat(_variable("ARGS").split())
    return 0


def editor() -> int:
    """make rust-analyzer."""
    analyzer.write(_setup().kernel)
    return 0


def tool() -> int:
    """make tool."""
    os.execvp("bash", ["bash", "-c", _variable("CMD", "bash")])


_COMMANDS: dict[str, Callable[[], int]] = {
    "bench": bench,
    "demo": demo,
    "docs": documents,
    "format": reformat,
    "module": module,
    "package": distribution,
    "run": run,
    "rust-analyzer": editor,
    "shell": shell,
    "test": lambda: test(full=False),
    "test-full": lambda: test(full=True),
    "tool": tool,
}

if __name__ == "__main__":
    steps.exit_with(_COMMANDS[sys.argv[1]])
