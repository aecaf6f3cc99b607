# SPDX-License-Identifier: GPL-2.0
"""The simulator: a cargo package that runs on the host, with no kernel and no guest."""

import contextlib
import os
import re
from collections.abc import Iterator

from . import packages, paths, steps
from .results import Report, Result

_PACKAGE = paths.SELFTESTS / "sim"
_OUT = paths.BUILD / "sim"
_DEBIAN_CRATES = [
    *("--config", 'source.crates-io.replace-with="debian"'),
    *("--config", 'source.debian.directory="/usr/share/cargo/registry"'),
]


@contextlib.contextmanager
def _cargo(action: str, *arguments: str) -> Iterator[list[str]]:
    """A cargo command line, to be run within the block."""
    packages.need("sim")
    places = [f"CARGO_HOME={_OUT}/home", f"CARGO_TARGET_DIR={_OUT}/target"]
    options = ["--offline", f"--manifest-path={_PACKAGE}/Cargo.toml", *_DEBIAN_CRATES]
    with steps.locked(_OUT):
        # It would name versions that the root may no longer have.
        (_PACKAGE / "Cargo.lock").unlink(missing_ok=True)
        yield ["env", *places, "cargo", action, *options, *arguments]


def parse(output: str, succeeded: bool) -> Result:
    """Count the tests of "cargo test". A bad exit status, or no test at all, is a failure too."""
    result = Result(
        sum(map(int, re.findall(r"^test result: \w+\. (\d+) passed", output, re.M))),
        re.findall(r"^test (.+) \.\.\. FAILED$", output, re.M),
        re.findall(r"^test (.+) \.\.\. ignored\b", output, re.M),
    )
    if not result.failed and not (succeeded and (result.passed or result.skipped)):
        result.failed.append("ran no test" if succeeded else "cargo test failed")
    return result


def run(report: Report, long: bool, verbose: bool) -> None:
    """Run its tests, which find FERRULE_SEEDS and FERRULE_SEED in the environment."""
    log = paths.LOGS / "sim.log"
    case = os.environ.get("FERRULE_CASE", "")
    verbose |= bool(os.environ.get("FERRULE_SEED"))
    options = [*(["--show-output"] if verbose else []), *(["--", case] if case else [])]
    succeeded = True
    with _cargo("test", "--release", "--no-fail-fast", "--", *options) as command:
        try:
            steps.step("simulating", ["env", *(["FERRULE_LONG=1"] if long else []), *command], log)
        except steps.Error:
            succeeded = False
    output = re.sub(r"^ +Compiling .*\n", "", log.read_text(errors="replace"), flags=re.M)
    if verbose:
        print(output, end="", flush=True)
    report.record("sim", parse(output, succeeded), "" if verbose else output)


def bench() -> str:
    """Time the protocol on this host, and return the table."""
    with _cargo("bench", "--quiet", "--bench=native") as command:
        return steps.output(*command)


def clippy() -> None:
    """lint/clippy-sim."""
    with _cargo("clippy", "--quiet", "--all-targets", "--", "-Dwarnings") as command:
        steps.step("clippy", command, paths.LOGS / "lint-clippy-sim.log")
