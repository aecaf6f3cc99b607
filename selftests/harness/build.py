# SPDX-License-Identifier: GPL-2.0
"""Building the checkout for one kernel, incrementally, under build/."""

import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from . import paths, steps
from .kernel import Kernel

# Programs do not depend on the kernel, so all kernels share them.
USER = paths.BUILD / "user"


def directory(kernel: Kernel, purpose: str = "") -> Path:
    """The output directory for a kernel, emptied if it was for another build of it."""
    out = paths.BUILD / f"{kernel.name}{purpose}"
    stamp = out / "kernel"
    if not stamp.exists() or stamp.read_text() != str(kernel.entry):
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir(parents=True)
        stamp.write_text(str(kernel.entry))
    return out


def _make(what: str, command: Sequence[object]) -> None:
    log = paths.LOGS / f"build-{what.replace('/', '-')}.log"
    # With -s, only the compilers' warnings are left to show.
    sys.stderr.write(steps.step(f"building {what}", [*command, "-s"], log))


def module(kernel: Kernel) -> None:
    """Build ferrule.ko."""
    with steps.locked(paths.BUILD / "make"):
        _make("ferrule.ko", kernel.make(f"M={paths.CHECKOUT}", f"MO={directory(kernel)}"))


def built(kernel: Kernel) -> Path:
    """The output directory for a kernel, with ferrule.ko built in it."""
    module(kernel)
    return directory(kernel)


def rustc_command(out: Path, crate: str) -> list[str]:
    """How Kbuild compiled a crate in the directory `out`, less the options that name outputs."""
    saved = (out / f"rust/{crate}/.lib.o.cmd").read_text().partition("\n")[0].partition(":=")[2]
    words = shlex.split(saved.partition(";")[0])
    del words[words.index("--out-dir") : words.index("--out-dir") + 2]
    return [word for word in words if not word.startswith("--emit")]


def test_modules(kernel: Kernel) -> None:
    """Build every kmod/ directory of the selftests."""
    with steps.locked(paths.BUILD / "make"):
        for kbuild in sorted(paths.SELFTESTS.glob("**/kmod/Kbuild")):
            name = kbuild.parent.relative_to(paths.SELFTESTS)
            _make(str(name), kernel.make(f"M={kbuild.parent}", f"MO={directory(kernel) / name}"))


def programs(kernel: Kernel, goals: Sequence[str] = ("all",)) -> None:
    """Build goals of selftests/Makefile, and show the results in the kernel's directory."""
    with steps.locked(paths.BUILD / "make"):
        try:
            make = ["make", "-k", steps.JOBS, "-C", paths.SELFTESTS, f"O={USER}"]
            _make("programs", [*make, *goals])
        finally:
            out = directory(kernel)
            for program in USER.rglob("*"):
                link = out / program.relative_to(USER)
                if program.is_file() and program.suffix not in (".o", ".d") and not link.exists():
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.unlink(missing_ok=True)
                    link.symlink_to(program)


def module_tree(kernel: Kernel) -> Path:
    """What the guest sees as /lib/modules/RELEASE: the kernel's modules and ferrule.ko."""
    with steps.locked(paths.BUILD / "make"):
        out = directory(kernel)
        relative = Path("lib/modules", kernel.release)
        tree = out / relative
        if not tree.exists():
            shutil.copytree(kernel.entry / relative, tree, symlinks=True)
        if (out / "ferrule.ko").exists():
            (tree / "updates").mkdir(exist_ok=True)
            steps.output("cp", "-u", out / "ferrule.ko", tree / "updates")
        steps.output("depmod", "--quick", "-b", out, kernel.release)
        return tree
