#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Measure Ferrule, rxe and siw side by side, inside the guest.

Prints tables and writes results.json. A missed goal is a result; only a
measure that fails to run makes the exit status 1.
"""

import argparse
import contextlib
import os
import sys
import time
from pathlib import Path

import driver as module
from commands import run
from ktap import Failure

from lib import probes, profiling, tables
from lib.probes import Probe
from lib.results import Results
from lib.stage import DRIVERS, MTU, Stage

PROFILE_SECONDS = 6


def parse_arguments() -> argparse.Namespace:
    names = [probe.name for probe in probes.every()]
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Parts: {' '.join(names)}")
    add = parser.add_argument
    add("parts", nargs="*", help="a part, or its first words, such as wire (default: all)")
    add("-d", "--driver", action="append", choices=DRIVERS, help="only this driver; repeatable")
    add("-r", "--repeats", type=int, default=5, help="default: %(default)s")
    add("-s", "--seconds", type=float, default=0.4, help="length of a perftest run (%(default)s)")
    add("-m", "--module", default="", metavar="PARAMETERS", help="for ferrule.ko, such as gso=0")
    add("-p", "--profile", action="store_true", help="then profile each part in the kernel")
    add("-o", "--output", type=Path, default=os.environ.get("FERRULE_OUT", "."), help="directory")
    arguments = parser.parse_args()
    for part in arguments.parts:
        if not any(probe.within(part) for probe in probes.every()):
            parser.error(f"no part is called {part}; there are: {' '.join(names)}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def describe(arguments: argparse.Namespace) -> dict[str, str]:
    accelerator = os.environ.get("FERRULE_ACCEL", "unknown")
    return {
        "Accelerator": "none: QEMU emulates the CPUs (TCG)"
        if accelerator == "tcg"
        else accelerator,
        "Host CPU": os.environ.get("FERRULE_HOST_CPU", "unknown"),
        "Guest CPUs": str(os.cpu_count()),
        "Kernel": f"Linux {os.uname().release}, {os.environ.get('FERRULE_KERNEL', 'unknown')}",
        "Link": f"veth, MTU {MTU}; RoCE path MTU 4096",
        "perftest": run("ib_write_bw --version", check=False).split()[-1],
        "Module parameters": arguments.module or "defaults",
        "Repeats": str(arguments.repeats),
    }


def choose(arguments: argparse.Namespace) -> list[tuple[Probe, list[str]]]:
    """The selected probes, each with the drivers to run it on."""
    wanted = [*(arguments.driver or DRIVERS), *probes.NO_DRIVER]
    return [
        (probe, drivers)
        for probe in probes.every()
        if not arguments.parts or any(map(probe.within, arguments.parts))
        if (drivers := [driver for driver in probe.drivers if driver in wanted])
    ]


def sample(probe: Probe, driver: str, stage: Stage, results: Results) -> str:
    """Run a probe once, record what it gives, and return that in a few words."""
    try:
        samples = probe.run(stage, driver)
    except Failure as failure:
        results.failures.append(f"{probe.name} on {driver}: {failure}")
        return "FAILED"
    for each in samples:
        results.add(each)
    return ", ".join(f"{tables.number(each.value)} {each.unit}" for each in samples[:7])


def measure(
    chosen: list[tuple[Probe, list[str]]], repeats: int, stage: Stage, results: Results
) -> None:
    start = time.monotonic()
    for repeat in range(repeats):
        for probe, drivers in chosen:
            # Rotating the order gives no driver the same predecessor each time.
            turn = repeat % len(drivers)
            for driver in drivers[turn:] + drivers[:turn]:
                summary = sample(probe, driver, stage, results)
                progress = f"{time.monotonic() - start:5.1f} s  {repeat + 1}/{repeats}"
                print(f"{progress}  {probe.name:24} {driver:8} {summary}", flush=True)


def profile(chosen: list[tuple[Probe, list[str]]], stage: Stage, directory: Path) -> None:
    stage.seconds = PROFILE_SECONDS
    for probe, drivers in chosen:
        for driver in drivers:
            report = directory / f"profile-{probe.name}-{driver}.txt"
            with profiling.recorded(report):
                end = time.monotonic() + PROFILE_SECONDS / 2
                while time.monotonic() < end:
                    probe.run(stage, driver)
            print(f"{report.name}:\n{report.read_text()}", flush=True)


def main() -> int:
    arguments = parse_arguments()
    chosen = choose(arguments)
    if not chosen:
        sys.exit("none of those parts runs on those drivers")
    arguments.output.mkdir(parents=True, exist_ok=True)
    results = Results(describe(arguments))

    loaded = module.reloaded(arguments.module) if arguments.module else contextlib.nullcontext()
    with loaded, Stage(arguments.driver or DRIVERS, arguments.seconds) as stage:
        measure(chosen, arguments.repeats, stage, results)
        results.save(arguments.output / "results.json")
        print("", *filter(None, (table.text() for table in tables.every(results))), sep="\n")
        for failure in results.failures:
            print(f"FAILED: {failure}")
        if arguments.profile and not results.failures:
            profile(chosen, stage, arguments.output)
    return 1 if results.failures else 0


if __name__ == "__main__":
    sys.exit(main())
