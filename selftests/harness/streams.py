# SPDX-License-Identifier: GPL-2.0
"""How a script in a guest is connected to our standard streams."""

import sys
import threading

_LONGEST_LINE = 1 << 16
_writing = threading.Lock()


class Streams:
    """Shows a script's output as it comes. With a label, it goes line by line after that."""

    def __init__(self, label: str = "", *, stdin: bool = False) -> None:
        self.stdin = stdin
        self._label = label.encode()
        self._unfinished = {"out": b"", "err": b""}

    def show(self, kind: str, data: bytes) -> None:
        """Pass on part of the stream "out" or "err"."""
        if self._label:
            *lines, rest = (self._unfinished[kind] + data).split(b"\n")
            if len(rest) > _LONGEST_LINE:
                lines, rest = [*lines, rest], b""
            self._unfinished[kind] = rest
            data = b"".join(self._label + line + b"\n" for line in lines)
        stream = sys.stdout if kind == "out" else sys.stderr
        with _writing:
            stream.buffer.write(data)
            stream.buffer.flush()

    def finish(self) -> None:
        """Pass on last lines that had no end."""
        for kind, rest in self._unfinished.items():
            if rest:
                self.show(kind, b"\n")
