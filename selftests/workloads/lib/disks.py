# SPDX-License-Identifier: GPL-2.0
"""The cases that every remote disk must pass."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from commands import run
from ktap import Case

from lib import storage, traffic
from lib.storage import BULK, KIB, MIB, ROUNDS

SIZE = BULK + MIB


@dataclass(frozen=True)
class Disk:
    """A file that a target exports, and the way to get its block device over RDMA."""

    backing: Path
    connect: Callable[[], contextlib.AbstractContextManager[Path]]
    # What the address of a buffer must be a multiple of.
    alignment: int = 4

    def cases(self) -> list[Case]:
        """The cases, for ktap.main()."""
        return [self.unaligned_and_vectored, self.fio_verify]

    def unaligned_and_vectored(self) -> None:
        """Buffers that start inside pages, alone and in lists that have holes."""
        starts = (0, self.alignment, storage.PAGE - self.alignment)
        layouts = [[(start, n)] for start in starts for n in (512, 4 * KIB, 8704, MIB)]
        for shape in [(2, 8 * KIB), (9, 512), (30, 16 * KIB)] * ROUNDS:
            layouts.append(storage.pieces(*shape, start_unit=self.alignment, length_unit=512))
        with self.connect() as device, traffic.carried(2 * sum(map(storage.size_of, layouts))):
            for number, layout in enumerate(layouts):
                storage.direct(device, self.backing, layout, 512 * number)

    def fio_verify(self) -> None:
        """Many requests in flight at once."""
        offset = f"--iomem_align={512 + self.alignment}"
        with self.connect() as device, traffic.carried(BULK):
            storage.check_fio(run(storage.fio_command(device, BULK, offset)))
