# SPDX-License-Identifier: GPL-2.0
"""KERNEL=dir: the user's own build tree, which is only read."""

import shutil
from pathlib import Path

from . import architecture, initrd, kernel, packages, paths, steps, variables
from .kernel import Kernel

NAME = "tree"

# What a guest needs, beyond what the module does.
_OPTIONS = (
    "MODULES MODULE_UNLOAD DEVTMPFS TMPFS VIRTIO_PCI VIRTIO_CONSOLE VIRTIO_NET NET_9P_VIRTIO 9P_FS "
    "OVERLAY_FS VETH BLK_DEV_INITRD"
).split()


def _flags(options: dict[str, str]) -> list[str]:
    return ["LLVM=1"] if "CC_IS_CLANG" in options else []


def _has_its_compiler(options: dict[str, str]) -> bool:
    rustc = shutil.which("rustc") and steps.output("rustc", "--version").strip()
    return rustc == options["RUSTC_VERSION_TEXT"]


def _checked_options(tree: Path) -> dict[str, str]:
    for file in (".config", architecture.host().image, "modules.order", "Module.symvers"):
        if not (tree / file).exists():
            raise steps.Error(f"KERNEL={tree} is not a built kernel: it has no {file}")
    options = kernel.options(tree / ".config")
    if lacks := [f"CONFIG_{name}" for name in ("RUST", *_OPTIONS) if name not in options]:
        raise steps.Error(f"KERNEL={tree} lacks {' '.join(lacks)}; see .config.fragment")
    return options


def prepare_on_host(tree: Path) -> None:
    """Have the tree seen in the root, and build the module here if its compiler is here."""
    options = _checked_options(tree)
    sources = [(tree / "source").resolve()] if (tree / "source").is_dir() else []
    variables.put("TREES", [tree, *sources])
    if _has_its_compiler(options):
        out = paths.BUILD / f"{NAME}-{steps.digest(str(tree))}"
        # With the flags of the make that started us, this one would expand the user's CMD.
        make = ["env", "-u", "MAKEFLAGS", "make", "-s", "-C", tree, steps.JOBS, *_flags(options)]
        with steps.locked(out):
            command = [*make, f"M={paths.CHECKOUT}", f"MO={out}"]
            steps.step("building ferrule.ko", command, paths.LOGS / "build-ferrule.ko.log")
        variables.put("HOST_MODULE", [out / "ferrule.ko"])


def ensure(tree: Path) -> Kernel:
    """Return the kernel, with its modules as they are now."""
    options = _checked_options(tree)
    if not variables.get("HOST_MODULE"):
        packages.need("module", *(["llvm"] if _flags(options) else []))
        if not _has_its_compiler(options):
            rustc = options["RUSTC_VERSION_TEXT"]
            raise steps.Error(f"KERNEL={tree} needs the compiler that built it in PATH: {rustc}")
    packages.add(["busybox-static", "cpio"])

    release = (tree / "include/config/kernel.release").read_text().strip()
    entry = paths.BUILD / f"kernel-{NAME}-{steps.digest(str(tree), release)}"
    booted, modules = Kernel(NAME, entry, _flags(options)), entry / "lib/modules" / release
    built = [Path(name).with_suffix(".ko") for name in (tree / "modules.order").read_text().split()]
    with steps.locked(entry):
        if not entry.exists():
            (modules / "kernel").mkdir(parents=True)
            (entry / "build").symlink_to(tree)
        lists = [tree / f"modules.{name}" for name in ("order", "builtin", "builtin.modinfo")]
        steps.output("cp", "--update", *lists, modules)
        steps.output("cp", "--update", "--parents", *built, modules / "kernel", cwd=tree)
        initrd.write(booted)
    return booted
