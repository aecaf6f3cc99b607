# SPDX-License-Identifier: GPL-2.0
"""What KERNEL= selects."""

import os
from pathlib import Path

from . import kernel_built, kernel_debian, kernel_tree, paths, steps, variables
from .kernel import Kernel

_NAMES = (*kernel_built.NAMES, kernel_debian.NAME)


def settle() -> None:
    """On the host: check the variable, and prepare a directory that it names."""
    for internal in ("TREES", "HOST_MODULE"):
        variables.put(internal, [])
    if (name := variables.get("KERNEL")) and paths.BUNDLED:
        raise steps.Error("a bundle has one kernel: give KERNEL= when making it")
    if name and name not in _NAMES:
        tree = Path(os.path.expanduser(name)).resolve()
        if not tree.is_dir():
            raise steps.Error(f"KERNEL={name} is no directory, nor one of: {', '.join(_NAMES)}")
        kernel_tree.prepare_on_host(tree)


def is_ours(default: str = "default") -> bool:
    """Whether the selected kernel is one that the selftests are written for."""
    return not paths.BUNDLED and variables.get("KERNEL", default) in kernel_built.NAMES


def named(name: str) -> Kernel:
    """Return the kernel of that name, ready."""
    return kernel_debian.ensure() if name == kernel_debian.NAME else kernel_built.ensure(name)


def ensure(default: str = "default") -> Kernel:
    """Return the selected kernel, ready."""
    if paths.BUNDLED:
        return Kernel("bundle", paths.CHECKOUT / "kernel")
    if trees := variables.words("TREES"):
        return kernel_tree.ensure(Path(trees[0]))
    try:
        return named(variables.get("KERNEL", default))
    except kernel_debian.Unusable as cause:
        steps.say(f"{cause}.\nUsing a kernel of our own, which has fewer options, in its place.")
        return kernel_built.ensure("default")
