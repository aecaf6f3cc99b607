# SPDX-License-Identifier: GPL-2.0
"""Timing several subjects in short turns, so that the host's changes of speed hit all alike."""

import contextlib
import shlex
import statistics
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager

from ktap import Failure

# BENCH_SLICE of bench.h.
SECONDS = 0.03
_LEAST_ROUNDS = 3
_TIMEOUT = 900

# Runs one slice, and returns its figure.
Slice = Callable[[], float]
Subject = AbstractContextManager[Slice]


@contextlib.contextmanager
def program(command: Sequence[object], ns: str | None = None) -> Iterator[Slice]:
    """A program that runs a slice for each line of its input, and ends with that input."""
    words = [*(["ip", "netns", "exec", ns] if ns else []), *map(str, command)]
    with subprocess.Popen(
        ["timeout", str(_TIMEOUT), *words],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        bufsize=0,
    ) as process:

        def failure(said: bytes) -> Failure:
            return Failure(f"{shlex.join(words)}: exit status {process.wait()}\n{said.decode()}")

        def once() -> float:
            assert process.stdin
            assert process.stdout
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(b"\n")
            said = process.stdout.read(4096)
            if not said.startswith(b"slice "):
                raise failure(said + process.communicate()[0])
            return float(said.split()[1])

        yield once
        said = process.communicate()[0]
        if process.returncode:
            raise failure(said)


def alternate(subjects: Mapping[str, Subject], seconds: float) -> dict[str, float]:
    """Each subject's geometric mean. The ratio of two is then that of their paired slices."""
    with contextlib.ExitStack() as stack:
        turns = [(name, stack.enter_context(subject)) for name, subject in subjects.items()]
        figures: dict[str, list[float]] = {name: [] for name in subjects}
        for _ in range(1 + max(_LEAST_ROUNDS, round(seconds / SECONDS))):
            for name, once in turns:
                figures[name].append(once())
            # No subject has the same predecessor each time.
            turns.reverse()
    # The first slice pays for connecting, and for an emulator's translation.
    return {name: statistics.geometric_mean(values[1:]) for name, values in figures.items()}
