# SPDX-License-Identifier: GPL-2.0
"""Checked I/O on a remote file or disk.

Each direction is compared with the server's own copy, since reading back what
was written would miss an error that the two directions share.
"""

import contextlib
import json
import mmap
import os
import random
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from commands import run
from ktap import Failure, equal
from settings import DEBUG_KERNEL, LONG

KIB, MIB = 1 << 10, 1 << 20
PAGE = mmap.PAGESIZE
# How much a bulk transfer moves.
BULK = (32 if LONG else 4) * MIB // (2 if DEBUG_KERNEL else 1)
ROUNDS = 12 if LONG else 2

# A piece of a buffer: its offset within a page, and its length.
Piece = tuple[int, int]

_GUARD = 0xA5
_random = random.Random(4791)


def noise(size: int) -> bytes:
    """Bytes that differ from call to call, but not from run to run."""
    return _random.randbytes(size)


def same(actual: bytes, expected: bytes, what: str) -> None:
    """Fail, naming the first difference, unless the two are equal."""
    equal(len(actual), len(expected), f"the length of {what}")
    if actual != expected:
        first = next(i for i, (a, b) in enumerate(zip(actual, expected, strict=True)) if a != b)
        raise Failure(f"{what} differs at byte {first} of {len(expected)}")


@contextlib.contextmanager
def opened(path: Path, flags: int) -> Iterator[int]:
    """A file descriptor."""
    descriptor = os.open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def mounted(kind: str, source: str, options: str = "defaults") -> Iterator[Path]:
    """A file system on a new directory."""
    directory = Path(tempfile.mkdtemp())
    try:
        run(["mount", "-t", kind, "-o", options, source, directory])
        try:
            yield directory
        finally:
            run(["umount", directory])
    finally:
        directory.rmdir()


def pieces(count: int, longest: int, *, start_unit: int = 1, length_unit: int = 1) -> list[Piece]:
    """Pieces that start inside pages, and so leave holes in a scatter list."""
    return [
        (
            _random.randrange(start_unit, PAGE, start_unit),
            _random.randrange(length_unit, longest + 1, length_unit),
        )
        for _ in range(count)
    ]


def _scatter(layout: Sequence[Piece], data: bytes) -> tuple[mmap.mmap, list[memoryview]]:
    """Memory that holds the data in those pieces, with guard bytes between them."""
    spans = [((offset + length) // PAGE + 2) * PAGE for offset, length in layout]
    memory = mmap.mmap(-1, sum(spans), flags=mmap.MAP_PRIVATE)
    memory.write(bytes([_GUARD]) * sum(spans))
    views, base, taken = [], 0, 0
    for (offset, length), span in zip(layout, spans, strict=True):
        view = memoryview(memory)[base + offset : base + offset + length]
        view[:] = data[taken : taken + length]
        views.append(view)
        base, taken = base + span, taken + length
    return memory, views


def size_of(layout: Sequence[Piece]) -> int:
    """The bytes in the pieces."""
    return sum(length for _, length in layout)


def direct(remote: Path, backing: Path, layout: Sequence[Piece], position: int = 0) -> None:
    """Write from the pieces with O_DIRECT, then read other bytes into them."""
    size = size_of(layout)
    with opened(remote, os.O_RDWR | os.O_DIRECT) as near, opened(backing, os.O_RDWR) as far:
        data = noise(size)
        equal(os.pwritev(near, _scatter(layout, data)[1], position), size, "bytes written")
        same(os.pread(far, size, position), data, f"the server's copy of {layout}")

        data = noise(size)
        os.pwrite(far, data, position)
        memory, views = _scatter(layout, bytes(size))
        equal(os.preadv(near, views, position), size, "bytes read")
        same(memory[:], _scatter(layout, data)[0][:], f"the memory of {layout}, with its guards")


def fio_command(target: Path, size: int, *options: str) -> list[str]:
    """fio writing at random, 512 B to 1 MiB at a time from unaligned buffers, and verifying."""
    return [
        *f"fio --name=verify --filename={target} --size={size} --output-format=json".split(),
        *"--ioengine=libaio --direct=1 --iodepth=8 --rw=randwrite --iomem_align=516".split(),
        *"--bssplit=512/20:1536/15:4k/15:9728/15:64k/15:130560/15:1m/5".split(),
        *"--verify=xxhash --verify_fatal=1 --verify_state_save=0".split(),
        *options,
    ]


def check_fio(output: str) -> None:
    """fio must have met no error, and must have verified something."""
    job = json.loads(output[output.index("{") :])["jobs"][0]
    equal(job["error"], 0, "fio's error")
    equal(job["read"]["io_bytes"] > 0, True, "whether fio verified anything")
