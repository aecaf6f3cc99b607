# SPDX-License-Identifier: GPL-2.0
"""What the options of a run come to, as far as that can be seen with no guest."""

import contextlib
import io
import subprocess
import tempfile
from pathlib import Path

from . import paths, prebuilt, steps, switch
from .streams import Streams

COMMAND = paths.CHECKOUT / "tools/ferrule"

_REFUSALS = [
    ("run", "nothing to run"),
    ("run --nodse 2 -- true", "unrecognized arguments: --nodse"),
    ("run -n two -- true", "NODES=two is not a number from 1 to 16"),
    ("run -n 2 --on 2 -- true", "ON=2 is not among the nodes: 0, 1"),
    ("run -n 2 --machine pair -- true", "does not go with NODES="),
    ("run -s /nowhere -- true", "SHARE=/nowhere is not a directory"),
    ("run -s /usr/lib -- true", "would hide the guest's own"),
    ("run -s /usr/src -- true", "would hide the guest's own"),
    ("bundle -o /a.tar.gz", "OUTPUT in / would hide"),
    ("run -e 1=2 -- true", "neither NAME=VALUE nor NAME"),
    ("run -e NOT_SET -- true", "NOT_SET is not set"),
    ("run --packages=-o -- true", "not the name of a Debian package"),
    ("run --min-bytes 1k -- true", "MIN_BYTES=1k is not a number"),
    ("run -k debain -- true", "is no directory, nor one of"),
    ("run -k /var/lib -- true", "is not a built kernel"),
    ("bundle -o /nowhere/a.tar.gz", "in a directory that exists"),
]


def expect(actual: object, expected: object, what: str) -> None:
    """Fail unless the two are equal."""
    if actual != expected:
        raise steps.Error(f"{what} gave {actual!r}, expected {expected!r}")


def refusals() -> None:
    """harness/options: a mistake is named before anything is built."""
    for line, message in _REFUSALS:
        done = subprocess.run([COMMAND, *line.split()], capture_output=True, text=True)
        expect((done.returncode, message in done.stderr), (125, True), f"{line}: {done.stderr}")


def labels() -> None:
    """harness/labels: lines stay whole, however their pieces arrive."""
    with contextlib.redirect_stdout(io.TextIOWrapper(shown := io.BytesIO())) as text:
        first, second = Streams("[a] "), Streams("[b] ")
        for streams, data in ((first, b"o"), (second, b"x\n\xff"), (first, b"ne\n\ntwo\n")):
            streams.show("out", data)
        first.finish()
        second.finish()
    expect(shown.getvalue(), b"[b] x\n[a] one\n[a] \n[a] two\n[b] \xff\n", "labelling")
    text.close()


def _frame(target: int, sender: int, body: bytes = b"") -> bytes:
    return bytes([target] * 6 + [sender] * 6) + body


def switching() -> None:
    """harness/switch: it floods, learns, and is not held up by a guest that does not read."""
    with switch.running(3) as (a, b, deaf):
        for end in (a, b, deaf):
            end.settimeout(30)
        a.send(_frame(2, 10))
        expect([b.recv(99), deaf.recv(99)], [_frame(2, 10)] * 2, "a frame to a new address")
        b.send(_frame(10, 2))
        b.send(_frame(0xFF, 2))
        expect([a.recv(99), a.recv(99)], [_frame(10, 2), _frame(0xFF, 2)], "frames in order")
        expect(deaf.recv(99), _frame(0xFF, 2), "the third port's next frame")
        for number in range(2 * switch.QUEUE_FRAMES):
            a.send(frame := _frame(0xFF, 10, number.to_bytes(9000)))
            expect(b.recv(1 << 14) == frame, True, "a broadcast")


def reuse() -> None:
    """harness/prebuilt: a result is found by its sources' contents, and by nothing less."""
    with tempfile.TemporaryDirectory(dir=paths.BUILD) as name:
        source, builds = Path(name, "source"), []

        def obtained(text: str, clone: str) -> str:
            source.write_text(text)
            result = Path(name, clone, "result")

            def make() -> list[Path]:
                builds.append(text)
                result.parent.mkdir(exist_ok=True)
                result.write_text(text.upper())
                return [result]

            prebuilt.obtain(name, [str(source)], result.parent, make)
            return result.read_text()

        seen = [obtained(*step) for step in (("a", "1"), ("a", "2"), ("b", "2"), ("a", "2"))]
        expect((seen, builds), (["A", "A", "B", "A"], ["a", "b"]), "four builds")
