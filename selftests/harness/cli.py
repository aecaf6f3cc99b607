# SPDX-License-Identifier: GPL-2.0
"""The commands behind the Makefile's targets and tools/ferrule, inside the root."""

import dataclasses
import functools
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from . import (
    analyzer,
    benchmarks,
    build,
    bundle,
    cluster,
    docs,
    extras,
    kernels,
    lint,
    package,
    packages,
    paths,
    provider,
    sandbox,
    session,
    steps,
    testbed,
    variables,
)
from .machine import MACHINES, NODES, Machine
from .session import Verdict
from .testbed import Setup

_RUN_SECONDS = 1800
_FOREVER = 10**8


def _timeout(default: int) -> int:
    return variables.number("TIMEOUT", default, range(1, _FOREVER + 1))


def _machine() -> Machine:
    kind, nodes = variables.choice("MACHINE", MACHINES), variables.number("NODES", 1, NODES)
    if kind == "pair" and nodes > 1:
        raise steps.Error("MACHINE=pair is two guests on a cable, and does not go with NODES=")
    return Machine(kind, variables.get("BOOT"), nodes)


def _deferred_setup(kernel: str = "default") -> Callable[[], Setup]:
    """Check the variables now, and return a function that builds the kernel when first called."""
    machine = _machine()
    driver = variables.choice("DRIVER", testbed.DEVICES)
    own = variables.choice("PROVIDER", provider.LINK_TYPES)
    if own == "ferrule" and driver != "ferrule":
        raise steps.Error(
            "PROVIDER=ferrule opens only Ferrule, and does not go with another DRIVER"
        )
    paths.LOGS.mkdir(parents=True, exist_ok=True)
    long = variables.get("LONG") == "1"
    return functools.cache(lambda: Setup(kernels.ensure(kernel), machine, driver, own, long=long))


def _setup() -> Setup:
    return _deferred_setup()()


def _for_users(kernel: str = "default", *, selftests: bool = True) -> Setup:
    """A set-up with all built that a command may use. On our kernels that is the selftests too."""
    deferred = _deferred_setup(kernel)
    session.chosen_nodes(_machine().guests)
    extras.asked()
    if selftests := selftests and kernels.is_ours(kernel):
        packages.need(*packages.groups())
    setup = deferred()
    if paths.BUNDLED:
        return setup
    if setup.driver == "ferrule":
        build.module_to_run(setup.kernel)
    if setup.provider == "ferrule":
        provider.build(setup.kernel.processor)
    try:
        if selftests:
            build.selftests_to_run(setup.kernel)
    except steps.Error as error:
        # The command may well need none of it.
        steps.say(f"{error}\nGoing on without that.")
    return setup


def run() -> int:
    """make run."""
    if not (script := variables.get("CMD")):
        raise steps.Error("nothing to run: try make run CMD='ibv_devinfo -v'")
    timeout = _timeout(_RUN_SECONDS)
    verdict = Verdict(session.check_seed(), variables.number("MIN_BYTES", 0, range(2**63)))
    return session.run(_for_users(), "run", script, timeout, verdict)


def shell() -> int:
    """make shell."""
    if not sys.stdin.isatty():
        raise steps.Error("make shell needs a terminal; make run CMD='...' does not")
    if _machine().kind == "pair":
        raise steps.Error("one terminal cannot serve the two guests of MACHINE=pair; use NODES=2")
    os.environ["FERRULE_ON"] = "0"
    verdict = Verdict(session.check_seed())
    setup = dataclasses.replace(_for_users(), terminal=True)
    steps.say("booting; leave the shell to stop the guest")
    columns, rows = os.get_terminal_size(sys.stdin.fileno())
    script = f"exec <>/dev/hvc0 >&0 2>&0; stty rows {rows} cols {columns}; bash -i; exit 0"
    return session.run(setup, "shell", script, _FOREVER, verdict)


def bench() -> int:
    """make bench."""
    return benchmarks.timed(_for_users(), _timeout(4 * _RUN_SECONDS))


def bench_guests() -> int:
    """make bench-guests."""
    return benchmarks.timed(_for_users(), _timeout(2 * _RUN_SECONDS), guests=True)


def bench_counts() -> int:
    """make bench-counts."""
    return benchmarks.counted(_for_users(), _timeout(_RUN_SECONDS))


def test(full: bool) -> int:
    """make test and make test-full."""
    if variables.get("CHECK") == "1":
        raise steps.Error("CHECK=1 is for make run; TESTS=check tests the checking mode")
    if variables.get("CASE") and not variables.get("TESTS"):
        raise steps.Error("CASE= picks among the cases of the tests that TESTS= names")
    # It reads the tests' files, which a bundle lacks.
    from . import suite

    return suite.run(_deferred_setup(), variables.get("TESTS"), full)


def module() -> int:
    """make module."""
    build.module(_setup().kernel)
    return 0


def demo() -> int:
    """make demo."""
    setup = _for_users("debian", selftests=False)
    steps.say("booting a guest")
    return session.run(setup, "demo", "tools/demo.py", _timeout(_RUN_SECONDS), Verdict())


def pack() -> int:
    """make bundle."""
    output = Path(variables.get("OUTPUT", str(paths.BUILD / f"{bundle.NAME}.tar.gz")))
    groups = ["run", *(cluster.GROUPS if _machine().nodes > 1 else ["ssh"])]
    bundle.make(_for_users("debian", selftests=False).kernel, groups, output)
    return 0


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
    lint.reformat(variables.get("ARGS").split())
    return 0


def editor() -> int:
    """make rust-analyzer."""
    analyzer.write(_setup().kernel)
    return 0


def tool() -> int:
    """make tool."""
    asked = extras.asked()
    packages.need(*(packages.groups() if kernels.is_ours() else ["module"]))
    program = asked.program("/bin/bash", "-c", variables.get("CMD", "bash"))
    if not asked:
        os.execvp(program[0], program)
    with extras.applied(asked) as system:
        return subprocess.call(sandbox.command(system, program))


_COMMANDS: dict[str, Callable[[], int]] = {
    "bench": bench,
    "bench-counts": bench_counts,
    "bench-guests": bench_guests,
    "bench-native": benchmarks.native,
    "bundle": pack,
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


def main() -> int:
    """Run the command that the argument names."""
    try:
        return _COMMANDS[sys.argv[1]]()
    finally:
        paths.BUILD.mkdir(exist_ok=True)
        (paths.BUILD / "versions.txt").write_text(packages.versions())


if __name__ == "__main__":
    steps.exit_with(main)
