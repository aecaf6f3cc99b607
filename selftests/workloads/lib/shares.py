# SPDX-License-Identifier: GPL-2.0
"""The cases that every network file system must pass."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from commands import run
from ktap import Case

from lib import storage, traffic
from lib.storage import BULK, KIB, MIB, ROUNDS


@dataclass(frozen=True)
class Share:
    """A directory that a server exports, and the way to mount it over RDMA."""

    exported: Path
    mount: Callable[[], contextlib.AbstractContextManager[Path]]

    def cases(self) -> list[Case]:
        """The cases, for ktap.main()."""
        return [self.write_remount_compare, self.direct_io, self.vectored_io, self.fio_verify]

    def write_remount_compare(self) -> None:
        """Buffered I/O, at sizes on both sides of the point where RDMA replaces inline data."""
        files = {f"file{n}": storage.noise(n) for n in (1, 1000, 4097, 65537, MIB - 1, BULK + 1)}
        size = sum(map(len, files.values()))
        with self.mount() as directory, traffic.carried(size):
            for name, data in files.items():
                (directory / name).write_bytes(data)
            run(["sync", "--file-system", directory])
        with self.mount() as directory, traffic.carried(size):
            for name, data in files.items():
                storage.same((self.exported / name).read_bytes(), data, f"the server's {name}")
                storage.same((directory / name).read_bytes(), data, f"{name} after a remount")

    def _direct(self, name: str, layouts: list[list[storage.Piece]]) -> None:
        size = 2 * sum(map(storage.size_of, layouts))
        with self.mount() as directory, traffic.carried(size):
            (directory / name).touch()
            for position, layout in enumerate(layouts):
                storage.direct(directory / name, self.exported / name, layout, 777 * position)

    def direct_io(self) -> None:
        """One buffer, aligned or not."""
        lengths = (1, 4095, 4097, 100 * KIB + 1, MIB)
        self._direct("direct", [[(start, n)] for start in (0, 1, 4095) for n in lengths])

    def vectored_io(self) -> None:
        """Pieces that start and end inside pages, which one plain registration cannot cover."""
        shapes = [(2, 9000), (7, 100), (16, 3000), (40, 20000)] * ROUNDS
        self._direct("vectored", [storage.pieces(*shape) for shape in shapes])

    def fio_verify(self) -> None:
        """Many requests in flight at once."""
        with self.mount() as directory, traffic.carried(BULK):
            storage.check_fio(run(storage.fio_command(directory / "fio", BULK)))
