# SPDX-License-Identifier: GPL-2.0
"""NODES=n: a learning Ethernet switch, whose ports are datagram sockets with a frame in each."""

import collections
import contextlib
import select
import socket
import threading
from collections.abc import Iterator

# What waits for a port whose guest is not reading; further frames are dropped.
QUEUE_FRAMES = 4096
_MAX_FRAME = 1 << 17
_MAX_ADDRESSES = 4096


class _Switch:
    def __init__(self, ports: list[socket.socket]) -> None:
        self._queues = {port: collections.deque[bytes]() for port in ports}
        self._learnt: dict[bytes, socket.socket] = {}

    def _receive(self, port: socket.socket) -> None:
        frame = port.recv(_MAX_FRAME)
        if len(self._learnt) >= _MAX_ADDRESSES:
            self._learnt.clear()
        self._learnt[frame[6:12]] = port
        known = self._learnt.get(frame[:6])
        for out in [known] if known else self._queues:
            if out is not port and len(self._queues[out]) < QUEUE_FRAMES:
                self._queues[out].append(frame)

    def _send(self, port: socket.socket) -> None:
        queue = self._queues[port]
        try:
            while queue:
                port.send(queue[0], socket.MSG_DONTWAIT)
                queue.popleft()
        except BlockingIOError:
            pass
        except OSError:
            # Its guest has gone.
            queue.clear()

    def serve(self, stop: socket.socket) -> None:
        while True:
            waiting = [port for port, queue in self._queues.items() if queue]
            readable, writable, _ = select.select([stop, *self._queues], waiting, [])
            if stop in readable:
                return
            for port in readable:
                with contextlib.suppress(OSError):
                    self._receive(port)
            for port in writable:
                self._send(port)


@contextlib.contextmanager
def running(count: int) -> Iterator[list[socket.socket]]:
    """A switch for the length of a block, and the far ends of its cables."""
    pairs = [socket.socketpair(type=socket.SOCK_DGRAM) for _ in range(count)]
    stop, stopped = socket.socketpair()
    thread = threading.Thread(target=_Switch([near for near, _ in pairs]).serve, args=[stopped])
    thread.start()
    try:
        yield [far for _, far in pairs]
    finally:
        stop.close()
        thread.join()
        for end in (stopped, *(end for pair in pairs for end in pair)):
            end.close()
