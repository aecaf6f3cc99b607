# SPDX-License-Identifier: GPL-2.0
"""Objects of the kernel's targets, which last until a stack of them unwinds."""

import contextlib
from pathlib import Path

ROOT = Path("/sys/kernel/config")


def directory(stack: contextlib.ExitStack, path: Path, **attributes: object) -> Path:
    """Make an object, and set its attributes in order."""
    path.mkdir()
    stack.callback(path.rmdir)
    for name, value in attributes.items():
        (path / name).write_text(f"{value}\n")
    return path


def link(stack: contextlib.ExitStack, path: Path, target: Path) -> None:
    """Join two objects."""
    path.symlink_to(target)
    stack.callback(path.unlink)
