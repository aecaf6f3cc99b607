# SPDX-License-Identifier: GPL-2.0
"""One running QEMU: starting it, running scripts in it, and watching its console."""

import contextlib
import marshal
import os
import select
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from . import console, paths, steps
from .kernel import Kernel
from .machine import Machine
from .streams import Streams

# How long past a script's own limit the agent gets to answer, and how long a
# script may go on after the kernel has complained.
_ANSWER_SECONDS = 60
_AFTER_REPORT_SECONDS = 15
# Few enough that sending them never blocks.
_INPUT_BYTES = 1 << 15


@dataclass
class Outcome:
    """How a script ended. `trouble` is a kernel report, a time-out or a dead guest."""

    status: int | None = None
    output: str = ""
    kernel_log: str = ""
    trouble: str | None = None


def _share(tag: str, path: Path, options: str = "") -> list[str]:
    quoted = str(path).replace(",", ",,")
    return [
        *("-fsdev", f"local,id={tag},path={quoted},security_model=none,multidevs=remap{options}"),
        *(
            "-device",
            f"virtio-9p-pci,fsdev={tag},mount_tag={'/dev/root' if tag == 'root' else tag}",
        ),
    ]


class Guest:
    """A guest that lives for a `with` block. Host directories get the 9p tags share0..."""

    def __init__(
        self,
        kernel: Kernel,
        machine: Machine,
        log: Path,
        *,
        root: Path = paths.GUEST_ROOT,
        shares: Sequence[Path] = (),
        node: int = 0,
        plugs: Sequence[socket.socket] = (),
        terminal: bool = False,
    ) -> None:
        if not (root / "mnt/init.sh").exists():
            steps.output("mount", "--bind", paths.HARNESS, root / "mnt")
        log.parent.mkdir(parents=True, exist_ok=True)
        self._log = log
        self._log_file = log.open("wb", buffering=0)
        self._scratch = tempfile.TemporaryDirectory(dir=paths.BUILD)
        self._scripts = 0
        self._unread = b""
        self._received = b""
        self._input_wanted = False
        self._console, their_console = socket.socketpair()
        self._port, their_port = socket.socketpair()
        inherited = [their_console, their_port]

        command = machine.command(kernel, Path(self._scratch.name))
        command += _share("root", root, ",readonly=on")
        for number, share in enumerate(shares):
            command += _share(f"share{number}", share)
        command += ["-chardev", f"socket,id=log,fd={their_console.fileno()}"]
        command += ["-chardev", f"socket,id=port,fd={their_port.fileno()}"]
        command += ["-serial", "chardev:log", "-device", "virtio-serial-pci"]
        command += ["-device", "virtserialport,chardev=port,nr=1"]
        if terminal:
            command += ["-chardev", "stdio,id=tty,signal=off", "-device", "virtconsole,chardev=tty"]
        for number, plug in enumerate(plugs):
            inherited.append(plug)
            cable, mac = f"cable{number}", f"02:00:00:00:{number:02x}:{node + 1:02x}"
            kind, end = ("dgram", "local") if plug.type == socket.SOCK_DGRAM else ("stream", "addr")
            command += ["-netdev", f"{kind},id={cable},{end}.type=fd,{end}.str={plug.fileno()}"]
            command += ["-device", f"virtio-net-pci,netdev={cable},romfile=,mac={mac}"]
        self._qemu = subprocess.Popen(
            command,
            stdin=None if terminal else subprocess.DEVNULL,
            stdout=None if terminal else their_console.fileno(),
            stderr=their_console.fileno(),
            pass_fds=[theirs.fileno() for theirs in inherited],
        )
        for theirs in inherited:
            theirs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Closed first, since QEMU may be blocked writing to them.
        self._console.close()
        self._port.close()
        # SIGTERM lets QEMU restore the terminal.
        self._qemu.terminate()
        try:
            self._qemu.wait(10)
        except subprocess.TimeoutExpired:
            self._qemu.kill()
            self._qemu.wait()
        self._log_file.close()
        self._scratch.cleanup()

    def _send(self, kind: str, value: object) -> None:
        body = marshal.dumps((kind, value))  # type: ignore[arg-type]
        # If QEMU has exited, its reason is waiting on the console.
        with contextlib.suppress(OSError):
            self._port.sendall(len(body).to_bytes(4) + body)

    def _poll(self) -> bool:
        """Take in what the guest has sent, and feed it; return whether it is still there."""
        stdin = [sys.stdin] if self._input_wanted else []
        ready = select.select([self._console, self._port, *stdin], [], [], 1)[0]
        if sys.stdin in ready:
            self._input_wanted = False
            self._send("in", os.read(sys.stdin.fileno(), _INPUT_BYTES))
        for channel in {self._console, self._port}.intersection(ready):
            try:
                data = channel.recv(1 << 16)
            except ConnectionResetError:
                data = b""
            if channel is self._port:
                self._received += data
            elif data:
                self._unread += data.replace(b"\r", b"")
                self._log_file.write(data.replace(b"\r", b""))
            else:
                return False
        return True

    def _message(self) -> tuple[str, bytes | int | None] | None:
        end = 4 + int.from_bytes(self._received[:4])
        if len(self._received) < end:
            return None
        kind, value = marshal.loads(self._received[4:end])
        self._received = self._received[end:]
        return kind, value

    def run(
        self,
        script: str,
        environment: Mapping[str, str],
        timeout: float,
        *,
        directory: Path = Path("/"),
        streams: Streams | None = None,
        keep: bool = False,
    ) -> Outcome:
        """Run a bash script. With `keep`, the processes that it leaves behind go on."""
        self._scripts += 1
        marker = f"harness: end of script {self._scripts}."
        request = {"script": script, "directory": str(directory), "environment": dict(environment)}
        stdin = bool(streams and streams.stdin and sys.stdin)
        self._send(
            "run", request | {"timeout": timeout, "marker": marker, "stdin": stdin, "keep": keep}
        )
        outcome = Outcome()
        output = bytearray()
        deadline = time.monotonic() + timeout + _ANSWER_SECONDS
        ended = False
        checked = 0

        while not (ended and marker.encode() in self._unread):
            if not self._poll():
                outcome.trouble = "the guest stopped"
                break
            while message := self._message():
                kind, value = message
                if isinstance(value, bytes):
                    output += value
                    if streams:
                        streams.show(kind, value)
                elif kind == "more":
                    self._input_wanted = True
                else:
                    outcome.status, ended, self._input_wanted = value, True, False
            if console.first_report(self._unread[checked:].decode(errors="replace")):
                deadline = min(deadline, time.monotonic() + _AFTER_REPORT_SECONDS)
            checked = self._unread.rfind(b"\n") + 1
            if time.monotonic() > deadline:
                outcome.trouble = "the guest does not answer"
                break

        if streams:
            streams.finish()
        outcome.output = output.decode(errors="replace")
        outcome.kernel_log, self._unread = self._unread.decode(errors="replace"), b""
        if report := console.first_report(outcome.kernel_log):
            outcome.trouble = f"the kernel reported:\n{report}"
        elif outcome.trouble or outcome.status is None:
            cause = outcome.trouble or f"still running after {timeout:g} s"
            outcome.trouble = f"{cause}; the console ends:\n{steps.tail(outcome.kernel_log, 60)}"
        if outcome.trouble:
            outcome.trouble += f"\nThe whole console log is {self._log}"
        return outcome
