# SPDX-License-Identifier: GPL-2.0
"""A kernel that a guest can boot, wherever it came from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from . import architecture, steps
from .architecture import Architecture


@dataclass(frozen=True)
class Kernel:
    """A directory with the build tree in build/, modules in lib/modules/, and maybe an initrd."""

    name: str
    entry: Path
    flags: Sequence[str] = ()
    processor: Architecture = field(default_factory=architecture.host)

    @property
    def tree(self) -> Path:
        """What KDIR= would name."""
        return (self.entry / "build").resolve()

    @property
    def image(self) -> Path:
        """What QEMU boots."""
        packaged = self.entry / "vmlinuz"
        return packaged if packaged.exists() else self.tree / self.processor.image

    @property
    def modules(self) -> Path:
        """Its /lib/modules/RELEASE."""
        (only,) = self.entry.glob("lib/modules/*")
        return only

    @property
    def page_size(self) -> int:
        """In bytes."""
        return 1 << int(options(self.tree / ".config")["PAGE_SHIFT"])

    def make(self, *arguments: object) -> list[object]:
        """A make command in the build tree."""
        return ["make", "-C", self.tree, steps.JOBS, *self.flags, *arguments]


def options(config: Path) -> dict[str, str]:
    """The options that a configuration sets, without their prefix or quotes."""
    return dict(re.findall(r'^CONFIG_(\w+)="?(.*?)"?$', config.read_text(errors="replace"), re.M))
