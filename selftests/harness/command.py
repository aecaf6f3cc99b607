# SPDX-License-Identifier: GPL-2.0
"""The ferrule command. Its options become make's variables, which its --help shows."""

import argparse
import os
import shlex
import sys
from pathlib import Path
from typing import NoReturn

from . import paths, sandbox, steps, variables

_EPILOG = f"""
The exit status is the program's own. If that is 0, it is 1 after a finding or too few bytes.
{steps.EXIT_HARNESS} means a kernel report, a time-out, or a failed set-up.
"""
_LISTS = ("SHARE", "ENV")
# By itself, bash -e goes on after a failure to the left of &&.
_AND_THEN = "\n[ $? = 0 ]\n"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Not argparse's status 2, which the program may well have."""
        raise steps.Error(f"{message}; try '{self.prog} --help'")


def _system_options() -> _Parser:
    parser = _Parser(add_help=False)
    add = parser.add_argument_group("the system").add_argument
    add("-s", "--share", dest="SHARE", action="append", help="another host directory, writable")
    add("-e", "--env", dest="ENV", action="append", help="NAME=VALUE, or NAME for its value here")
    add("-p", "--packages", dest="PACKAGES", action="append", help="Debian packages; cached")
    add("--setup", dest="SETUP", action="append", help="a shell command to run natively; cached")
    add("--mirror", dest="MIRROR", help="the Debian archive to use")
    return parser


def _guest_options() -> _Parser:
    parser = _Parser(add_help=False)
    add = parser.add_argument_group("the guests").add_argument
    add(
        "-k",
        "--kernel",
        dest="KERNEL",
        help="debian (if not given), default, debug, or a build tree",
    )
    add("-n", "--nodes", dest="NODES", help="that many guests on one switch, with ssh and mpirun")
    add("--on", dest="ON", help="the nodes that run the program, such as 0 or 0,2; else all")
    add("--machine", dest="MACHINE", help="plain, iommu, iommu-ats, swap or pair")
    add("--cpus", dest="CPUS", help="each guest's processors; 2")
    add("--memory", dest="MEMORY", help="each guest's memory; 3G")
    add("--boot", dest="BOOT", help="extra kernel parameters")
    add("--accel", dest="ACCEL", help="kvm or tcg; by default kvm where it works")
    add = parser.add_argument_group("the device").add_argument
    add(
        "--check", dest="CHECK", action="store_const", const="1", help="name the program's mistakes"
    )
    add("--seed", dest="SEED", help="the seed of --check")
    add("--card", dest="CARD", help="a card's limits: its name, or a file of 'ibv_devinfo -v'")
    add("--hca", dest="HCA", help="which device of that file")
    add("--provider", dest="PROVIDER", help="rxe (if not given) or ferrule")
    add("--driver", dest="DRIVER", help="ferrule (if not given) or rxe")
    add("--module", dest="MODULE", help="module parameters")
    return parser


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="ferrule", description="Run RDMA programs on Ferrule, in a guest.")
    goals = parser.add_subparsers(dest="goal", required=True)
    system, guests = _system_options(), _guest_options()

    def goal(name: str, what: str, *parents: _Parser) -> argparse.ArgumentParser:
        return goals.add_parser(name, help=what, description=what, parents=list(parents))

    run = goal("run", "run a program in a guest, in this directory", system, guests)
    run.epilog = _EPILOG
    add = run.add_argument_group("the verdict").add_argument
    add("--timeout", dest="TIMEOUT", help="seconds that the program may take; 1800")
    add("--min-bytes", dest="MIN_BYTES", help="fail if fewer bytes went through RDMA")
    add("--require-rdma", dest="MIN_BYTES", action="store_const", const="1", help="--min-bytes 1")
    tool = goal("tool", "run a program, such as a compiler, natively on the guest's system", system)
    for each in (run, tool):
        each.usage = "%(prog)s [options] -- program [arguments]"
        each.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    goal("shell", "open a shell in a guest", system, guests)
    add = goal("bundle", "make one archive that runs anywhere, offline", system).add_argument
    add("-o", "--output", dest="OUTPUT", help="the archive; ferrule-bundle.tar.gz")
    add("-k", "--kernel", dest="KERNEL", help="as for run")
    add("-n", "--nodes", dest="NODES", help="more than 1 adds Open MPI")
    return parser


def main() -> int:
    """tools/ferrule."""
    given = vars(_parser().parse_args(sys.argv[1:] or ["--help"]))
    goal, program = given.pop("goal"), given.pop("program", None)
    if program is not None:
        if not (program := program[1:] if program[:1] == ["--"] else program):
            raise steps.Error(f"nothing to run: try 'ferrule {goal} -- ibv_devinfo -v'")
        given |= {"CMD": f"exec -- {shlex.join(program)}", "STDIN": "1"}
    if goal == "bundle":
        given["OUTPUT"] = given["OUTPUT"] or "ferrule-bundle.tar.gz"
    if not paths.BUNDLED:
        given["KERNEL"] = given.get("KERNEL") or "debian"

    here = Path.cwd()
    if sandbox.can_share(here):
        given["SHARE"] = [*(given["SHARE"] or []), here]
        given["DIRECTORY"] = str(here)
    else:
        steps.say(f"{here} would hide the guest's own, so the program starts in {paths.CHECKOUT}")
    for name, value in given.items():
        if name in _LISTS:
            variables.put(name, value or [])
        elif value is not None:
            joint = _AND_THEN if name == "SETUP" else " "
            os.environ[f"FERRULE_{name}"] = joint.join(value) if isinstance(value, list) else value
    # Only now, because the root's path is made from MIRROR on import.
    from . import host

    host.start(goal)
