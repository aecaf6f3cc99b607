# SPDX-License-Identifier: GPL-2.0
"""Running programs from a selftest, always with a time limit.

A command is a sequence of arguments, or a string that is split into words as
a shell would split it. No shell runs: pass ["sh", "-c", text] to get one.
"""

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from ktap import Failure

Command = str | Sequence[object]

# Generous, because the guest may be emulated on a loaded machine.
TIMEOUT = 120.0


def wait_for(condition: Callable[[], object], what: str, timeout: float = TIMEOUT) -> None:
    """Poll until the condition holds."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"waited {timeout:g} s for {what}")
        time.sleep(0.05)


class Process:
    """A program in the background; leaving a `with` block kills it and its children."""

    def __init__(
        self, command: Command, *, ns: str | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        words = shlex.split(command) if isinstance(command, str) else [str(w) for w in command]
        self.name = shlex.join(words)
        if ns:
            words = ["ip", "netns", "exec", ns, *words]
        # A file, unlike a pipe, never blocks a program that nobody is reading yet.
        self._log, path = tempfile.mkstemp()
        os.unlink(path)
        self._popen = subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            env={**os.environ, **(env or {})},
            start_new_session=True,
        )
        self.pid = self._popen.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def __del__(self) -> None:
        os.close(self._log)

    @property
    def output(self) -> str:
        """Standard output and standard error so far."""
        return os.pread(self._log, os.fstat(self._log).st_size, 0).decode(errors="replace")

    @property
    def status(self) -> int | None:
        """The exit status, or None while the program runs."""
        return self._popen.poll()

    def kill(self) -> None:
        """Kill the program's process group and wait for the program."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._popen.wait(TIMEOUT)

    def wait(self, timeout: float = TIMEOUT, *, check: bool = True) -> str:
        """Wait for the end and return the output; `check` demands exit status 0."""
        try:
            self._popen.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            raise Failure(
                f"{self.name}: still running after {timeout:g} s\n{self.output}"
            ) from None
        if check and self.status:
            raise Failure(f"{self.name}: exit status {self.status}\n{self.output}")
        return self.output

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Poll for a condition that this program brings about; fail if it ends first."""
        wait_for(lambda: self.status is not None or condition(), f"{what} from {self.name}")
        if self.status is not None and not condition():
            raise Failure(f"{self.name}: ended ({self.status}) before {what}\n{self.output}")

    def wait_listening(self, port: int) -> None:
        """Wait until a TCP socket listens on the port in this program's namespace."""

        def listening() -> bool:
            with contextlib.suppress(OSError):
                for table in ("tcp", "tcp6"):
                    for line in Path(f"/proc/{self.pid}/net/{table}").read_text().splitlines():
                        _, local, _, state, *_ = line.split()
                        if local.endswith(f":{port:04X}") and state == "0A":
                            return True
            return False

        self.wait_until(listening, f"a listener on port {port}")


def run(
    command: Command,
    *,
    ns: str | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = TIMEOUT,
    check: bool = True,
) -> str:
    """Run a program and return its standard output and standard error together."""
    return Process(command, ns=ns, env=env).wait(timeout, check=check)


def refused(command: Command, *, ns: str | None = None) -> str:
    """Run a program that must fail, and return what it said."""
    process = Process(command, ns=ns)
    output = process.wait(check=False)
    if process.status == 0:
        raise Failure(f"{process.name}: succeeded, but should have been refused\n{output}")
    return output
