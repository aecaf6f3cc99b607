# SPDX-License-Identifier: GPL-2.0
"""Process 1 of the guest: runs the host's scripts and sends back their output.

Messages in both directions are a 4-byte length and a marshalled tuple; both
ends run the same Python. It imports little, because imports are slow under
emulation and every boot pays for them.
"""

import marshal
import os
import select
import sys
import time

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


def relay(port: int, streams: dict[int, str], wake: list[int], timeout: float) -> bool:
    """Pass on the output that is ready; return whether there was any."""
    ready = set(select.select([*streams, *wake], [], [], timeout)[0]) - set(wake)
    for stream in ready:
        if data := os.read(stream, 65536):
            send(port, streams[stream], data)
        else:
            del streams[stream]
            os.close(stream)
    return bool(ready)


def run(port: int, script: str, environment: dict[str, str], timeout: float) -> int | None:
    """Run a script and end whatever it leaves behind; None means that time ran out."""
    (out, out_end), (err, err_end) = os.pipe(), os.pipe()
    for end in (out_end, err_end):
        # So that an unprivileged program can open /dev/stdout.
        os.fchmod(end, 0o666)
    child = os.posix_spawn(
        "/bin/bash",
        ["bash", "-c", script],
        environment,
        file_actions=[
            (os.POSIX_SPAWN_OPEN, 0, "/dev/null", os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, out_end, 1),
            (os.POSIX_SPAWN_DUP2, err_end, 2),
        ],
        setsid=True,
        # Python ignores SIGPIPE and SIGXFSZ, and children would inherit that.
        setsigdef=(13, 25),
    )
    os.close(out_end)
    os.close(err_end)
    streams = {out: "out", err: "err"}
    ended = os.pidfd_open(child)
    deadline = time.monotonic() + timeout
    while (status := reap(child)) is None and time.monotonic() < deadline:
        relay(port, streams, [ended], 0.5)
    if status is None:
        write("/proc/sysrq-trigger", "w")
    try:
        os.kill(-1, SIGKILL)
    except ProcessLookupError:
        pass
    while streams and relay(port, streams, [], 2):
        pass
    for descriptor in (ended, *streams):
        os.close(descriptor)
    return status


def main() -> None:
    """Serve the host until it stops the machine."""
    port = open_port()
    write("/proc/sys/kernel/printk", "7")
    while True:
        size = int.from_bytes(read_exactly(port, 4))
        script, directory, environment, timeout, marker = marshal.loads(read_exactly(port, size))
        os.chdir(directory)
        status = run(port, script, environment, timeout)
        # Once the host sees this on the console, it has seen all that came before.
        write("/dev/kmsg", f"<2>{marker}\n")
        send(port, "end", status)


if __name__ == "__main__":
    main()
