# SPDX-License-Identifier: GPL-2.0
"""Process 1 of the guest: runs the host's scripts and sends back their output.

Messages in both directions are a 4-byte length and a marshalled tuple; both
ends run the same Python. It imports little, because imports are slow under
emulation and every boot pays for them.
"""

from __future__ import annotations

import marshal
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SIGKILL = 9


def write(path: str, text: str) -> None:
    """Write a kernel control file."""
    with open(path, "w") as file:
        file.write(text)


def open_port() -> int:
    """Open the channel to the host, which appears a moment after its driver loads."""
    while True:
        for name in os.listdir("/dev"):
            if name.startswith("vport") and name.endswith("p1"):
                return os.open(f"/dev/{name}", os.O_RDWR)
        time.sleep(0.02)


def send(port: int, *message: str | bytes | int | None) -> None:
    """Send one message."""
    body = marshal.dumps(message)
    data = len(body).to_bytes(4) + body
    while data:
        data = data[os.write(port, data) :]


def read_exactly(port: int, size: int) -> bytes:
    """Read that many bytes, or exit if the host has gone."""
    data = b""
    while len(data) < size:
        data += os.read(port, size - len(data)) or sys.exit()
    return data


def reap(child: int) -> int | None:
    """Collect every ended process; return the child's status, as a shell would, if it is one."""
    result = None
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
                result = code if code >= 0 else 128 - code
    except ChildProcessError:
        pass
    return result


def receive(port: int) -> Any:
    """Read one message."""
    return marshal.loads(read_exactly(port, int.from_bytes(read_exactly(port, 4))))


class Input:
    """A script's standard input. The host sends a piece each time it is asked for "more"."""

    def __init__(self, port: int, wanted: bool) -> None:
        self.port = port
        self.pending = b""
        self.pipe: int | None = None
        if wanted:
            self.far_end, self.pipe = os.pipe()
            os.set_blocking(self.pipe, False)
            send(port, "more", None)
        else:
            self.far_end = os.open("/dev/null", os.O_RDONLY)

    def close(self) -> None:
        """End the stream."""
        if self.pipe is not None:
            os.close(self.pipe)
        self.pipe, self.pending = None, b""

    def take(self) -> None:
        """Read the host's next piece; an empty one is the end."""
        _, self.pending = receive(self.port)
        if not self.pending:
            self.close()

    def give(self, pipe: int) -> None:
        """Write what the pipe has room for."""
        try:
            self.pending = self.pending[os.write(pipe, self.pending) :]
        except BrokenPipeError:
            self.close()
        else:
            if not self.pending:
                send(self.port, "more", None)


def relay(port: int, streams: dict[int, str], stdin: Input, wake: list[int], wait: float) -> bool:
    """Pass on the input and output that are ready; return whether there was any output."""
    listen = [port] if stdin.pipe is not None and not stdin.pending else []
    room = [stdin.pipe] if stdin.pipe is not None and stdin.pending else []
    readable, writable, _ = select.select([*streams, *wake, *listen], room, [], wait)
    if port in readable:
        stdin.take()
    for pipe in writable:
        stdin.give(pipe)
    ready = set(readable) & set(streams)
    for stream in ready:
        if data := os.read(stream, 65536):
            send(port, streams[stream], data)
        else:
            del streams[stream]
            os.close(stream)
    return bool(ready)


def end_all() -> None:
    """End every other process."""
    try:
        os.kill(-1, SIGKILL)
    except ProcessLookupError:
        pass


def run(port: int, request: dict[str, Any]) -> int | None:
    """Run a script, and end what it leaves behind unless told to keep it. None is a time-out."""
    os.chdir(request["directory"])
    stdin = Input(port, request["stdin"])
    (out, out_end), (err, err_end) = os.pipe(), os.pipe()
    ends = (stdin.far_end, out_end, err_end)
    for end in ends:
        # So that an unprivileged program can open /dev/stdout.
        os.fchmod(end, 0o666)
    child = os.posix_spawn(
        "/bin/bash",
        ["bash", "-c", request["script"]],
        request["environment"],
        file_actions=[(os.POSIX_SPAWN_DUP2, end, number) for number, end in enumerate(ends)],
        setsid=True,
        # Python ignores SIGPIPE and SIGXFSZ, and children would inherit that.
        setsigdef=(13, 25),
    )
    for end in ends:
        os.close(end)
    streams = {out: "out", err: "err"}
    ended = os.pidfd_open(child)
    deadline = time.monotonic() + request["timeout"]
    while (status := reap(child)) is None and time.monotonic() < deadline:
        relay(port, streams, stdin, [ended], 0.5)
    stdin.close()
    if status is None:
        write("/proc/sysrq-trigger", "w")
    if status is not None and request["keep"]:
        # One read empties a pipe.
        relay(port, streams, stdin, [], 0)
    else:
        end_all()
        while streams and relay(port, streams, stdin, [], 2):
            pass
    for descriptor in (ended, *streams):
        os.close(descriptor)
    return status


def main() -> None:
    """Serve the host until it stops the machine."""
    port = open_port()
    write("/proc/sys/kernel/printk", "7")
    while True:
        kind, request = receive(port)
        # Input may still arrive for a script that has ended.
        if kind == "run":
            status = run(port, request)
            # Once the host sees this on the console, it has seen all that came before.
            write("/dev/kmsg", f"<2>{request['marker']}\n")
            send(port, "end", status)


if __name__ == "__main__":
    main()
