# SPDX-License-Identifier: GPL-2.0
"""The host's side of the benchmarks, which leave their results in build/bench."""

import dataclasses
import os
import shutil
from pathlib import Path

from ferrule import paths, steps, store
from ferrule.driver import layer, module, provider
from ferrule.exits import Error, say
from ferrule.guest.testbed import Setup
from ferrule.kernels.kernel import Kernel
from ferrule.reports import findings
from ferrule.root import foreign, packages
from ferrule.run import once
from ferrule_dev import figures

from . import sim
from .make import SELFTESTS, Target

_SOURCE = paths.SOURCE / "bench"
_OUT = paths.BUILD / "bench"
# The selftests' program that the part "network" runs, where their routed.py looks for it.
_LOAD = "wire/bin/load"
# One for each of four drivers, at each of two MTUs.
_SPARE_NETWORKS = 8
_NATIVE_HEADER = """\
.. SPDX-License-Identifier: GPL-2.0
.. Written by make bench-native. Do not edit.
"""


def _processors() -> str:
    cpu = Path("/proc/cpuinfo").read_text().partition("model name\t: ")[2].partition("\n")[0]
    return f"{cpu or os.uname().machine}, {os.cpu_count()} CPUs"


def _programs(kernel: Kernel) -> Path:
    """A directory with the benchmark's programs and its module, if possible from the cache."""
    out = module.directory(kernel) / "bench"

    def fill(entry: Path) -> None:
        make = ["make", steps.JOBS, *foreign.compiler(kernel.processor)]
        load = out / "tests" / _LOAD
        with steps.locked(paths.BUILD / "make"):
            module.make("bench", [*make, "-C", _SOURCE, f"O={out}"])
            module.make("bench/load", [*make, "-C", SELFTESTS, f"O={out}/tests", load])
            module.make("bench/kmod", kernel.make(f"M={_SOURCE}/kmod", f"MO={out}/kmod"))
        programs = [out / "bin" / source.stem for source in _SOURCE.glob("bin/*.c")]
        for file in [*programs, *out.glob("kmod/*.ko")]:
            shutil.copy(file, entry)
        (entry / _LOAD).parent.mkdir(parents=True)
        shutil.copy(load, entry / _LOAD)

    sources = [*_SOURCE.rglob("*.[ch]"), _SOURCE / "Makefile", _SOURCE / "kmod/Kbuild"]
    sources += [*SELFTESTS.glob("lib/*.[ch]"), *SELFTESTS.glob("wire/lib/*.[ch]")]
    sources += [SELFTESTS / f"{_LOAD}.c", SELFTESTS / "Makefile"]
    context = kernel.identity + packages.versions("gcc", "libc6", "libibverbs1")
    return store.built("bench", context, sources, fill)


def _adjusted(target: Target, setup: Setup) -> Setup:
    """The machine of a benchmark, with both of Ferrule's providers at hand."""
    # It runs no program from a share, so our kernels need not clear their pages for QEMU's sake.
    plain = "dma_debug=off" + ("" if setup.kernel.name == "debian" else " init_on_alloc=0")
    machine = dataclasses.replace(setup.machine, boot=f"{plain} {setup.machine.boot}")
    made = _programs(setup.kernel)
    views = {**setup.files.views, made: made}
    told = {"FERRULE_BUILD": str(made), "FERRULE_OUT": str(_OUT), "FERRULE_HOST_CPU": _processors()}
    told |= {"FERRULE_LINK_TYPE": provider.LINK_TYPES["rxe"]}
    told |= {"PYTHONPATH": f"{SELFTESTS / 'lib'}:{paths.SOURCE / 'tools/command'}"}
    if target.name == "bench-guests":
        machine = dataclasses.replace(machine, nodes=2, spare_networks=_SPARE_NETWORKS)
    elif target.name == "bench-counts":
        machine = dataclasses.replace(machine, accel="counting", cpus=1)
        machine = dataclasses.replace(machine, memory=machine.memory or 512)
        told["FERRULE_COUNTING"] = "1"
    elif not setup.kernel.processor.foreign:
        views |= findings.views(layer.build())
    libferrule = provider.build(setup.kernel.processor)
    files = dataclasses.replace(setup.files, additions=[libferrule], views=views)
    environment = {**setup.environment, **told}
    return dataclasses.replace(setup, machine=machine, files=files, environment=environment)


def run(target: Target) -> int:
    """Time the drivers side by side, in one guest or between two, or count what each does."""
    request = target.plan.request
    options, counting = request.options, target.name == "bench-counts"
    if options.guests.nodes > 1:
        raise Error("a benchmark chooses its own guests: make bench-guests has two")
    if "timeout" not in options.words.typed:
        options = dataclasses.replace(options, job=dataclasses.replace(options.job, timeout=7200))
    script = "count.py" if counting else "run.py"
    program = ["bash", "-c", f"bench/{script} {target.variables.args}"]
    request = dataclasses.replace(request, options=options, program=program)
    _OUT.mkdir(exist_ok=True)
    plan = dataclasses.replace(target.plan, request=request)
    status = once.run(plan, lambda setup: _adjusted(target, setup))
    if status or counting or not any(_OUT.glob("*.json")):
        return status
    figures.report("draw", _OUT, [max(_OUT.glob("*.json"), key=os.path.getmtime)])
    say(f"the tables, the JSON and the plots are in {_OUT}")
    return 0


def keep() -> int:
    """make bench-keep: put what the last run of each benchmark measured into the manual."""
    runs = sorted(_OUT.glob("*.json"))
    texts = [*_OUT.glob("counts.inc"), *_OUT.glob("native.inc")]
    if not runs and not texts:
        raise Error(f"{_OUT} has no results: run make bench first")
    for path in texts:
        shutil.copy(path, figures.STORED)
        say(f"{path.name} is kept in {figures.STORED}")
    if runs:
        print(figures.report("keep", figures.STORED, runs), end="")
    return 0


def native() -> int:
    """make bench-native."""
    table = f"Host: {_processors()}.\n\n{sim.bench()}"
    print(table, end="")
    _OUT.mkdir(exist_ok=True)
    (_OUT / "native.inc").write_text(f"{_NATIVE_HEADER}\n{table}")
    return 0
