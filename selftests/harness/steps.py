# SPDX-License-Identifier: GPL-2.0
"""Running set-up and build steps: progress, logs, locks and failures."""

import contextlib
import fcntl
import hashlib
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

CPUS = len(os.sched_getaffinity(0))
JOBS = f"-j{CPUS}"
PROGRESS_INTERVAL = 20
EXIT_HARNESS = 125


class Error(Exception):
    """A failure that its message explains in full."""


def say(message: str) -> None:
    """Report on standard error, which leaves standard output to the guest."""
    print(f"ferrule: {message}", file=sys.stderr, flush=True)


def exit_with(main: Callable[[], int]) -> NoReturn:
    """Run a program's main function."""
    try:
        sys.exit(main())
    except Error as error:
        say(str(error))
        sys.exit(EXIT_HARNESS)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        # Not by sys.exit, which would try to flush the output again.
        os._exit(128 + signal.SIGPIPE)


def digest(*inputs: str) -> str:
    """A cache key."""
    return hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:12]


def tail(text: str, lines: int) -> str:
    """The last lines of a text."""
    return "\n".join(text.splitlines()[-lines:])


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep every other run from making or changing the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another run to finish {path}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def output(*command: object, cwd: Path | None = None) -> str:
    """Run a short command and return what it printed."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False
    )
    if done.returncode:
        raise Error(f"{shlex.join(words)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def progress(title: str, seconds: float, log: str) -> str:
    """The line that shows a step moving, with the last thing that it printed, if any."""
    latest = tail(log.rstrip(), 1).strip()[:70]
    return f"{title}, {seconds:.0f} s" + (f": {latest}" if latest else "")


def step(title: str, command: Sequence[object], log: Path, cwd: Path | None = None) -> str:
    """Run a command that may take long into a log, show that it moves, and return the log."""
    log.parent.mkdir(parents=True, exist_ok=True)
    start = time.monotonic()
    with (
        log.open("w") as sink,
        subprocess.Popen(
            [str(word) for word in command],
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=sink,
        ) as process,
    ):
        while process.poll() is None:
            try:
                process.wait(PROGRESS_INTERVAL)
            except subprocess.TimeoutExpired:
                say(progress(title, time.monotonic() - start, log.read_text(errors="replace")))
    text = log.read_text(errors="replace")
    if process.returncode:
        raise Error(f"{title} failed:\n{tail(text, 150)}\nThe whole log is {log}")
    return text
