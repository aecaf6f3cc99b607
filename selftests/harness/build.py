# SPDX-License-Identifier: GPL-2.0
"""Building the checkout for one kernel, incrementally, under build/."""

import filecmp
import shlex
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from . import foreign, packages, paths, prebuilt, steps, variables
from .kernel import Kernel

_MODULE_SOURCES = ("Kbuild", "rust", "tools/requirements.mk")
_PROGRAM_SOURCES = ("selftests", "tools/preload", "tools/provider")


def user(kernel: Kernel) -> Path:
    """Where programs are built. Kernels with one processor and page size share them."""
    usual = not kernel.processor.foreign and kernel.page_size == 4096
    return paths.BUILD / ("user" if usual else f"user-{kernel.processor.name}-{kernel.page_size}")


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


def module(kernel: Kernel) -> Path:
    """Build ferrule.ko, and return it."""
    with steps.locked(paths.BUILD / "make"):
        out = directory(kernel)
        if from_host := variables.words("HOST_MODULE"):
            shutil.copy(from_host[0], out)
        else:
            _make("ferrule.ko", kernel.make(f"M={paths.CHECKOUT}", f"MO={out}"))
        return out / "ferrule.ko"


def built(kernel: Kernel) -> Path:
    """The output directory for a kernel, with ferrule.ko built in it."""
    return module(kernel).parent


def rustc_command(out: Path, crate: str) -> list[str]:
    """How Kbuild compiled a crate in the directory `out`, less the options that name outputs."""
    saved = (out / f"rust/{crate}/.lib.o.cmd").read_text().partition("\n")[0].partition(":=")[2]
    words = shlex.split(saved.partition(";")[0])
    del words[words.index("--out-dir") : words.index("--out-dir") + 2]
    return [word for word in words if not word.startswith("--emit")]


def test_modules(kernel: Kernel) -> list[Path]:
    """Build every kmod/ directory of the selftests, and return the modules."""
    made: list[Path] = []
    with steps.locked(paths.BUILD / "make"):
        for kbuild in sorted(paths.SELFTESTS.glob("**/kmod/Kbuild")):
            name = kbuild.parent.relative_to(paths.SELFTESTS)
            out = directory(kernel) / name
            _make(str(name), kernel.make(f"M={kbuild.parent}", f"MO={out}"))
            made += out.glob("*.ko")
    return made


def _programs_of(kernel: Kernel) -> list[Path]:
    files = user(kernel).rglob("*")
    return [path for path in files if path.is_file() and path.suffix not in (".o", ".d")]


def _show_programs(kernel: Kernel) -> None:
    """Link to the programs from the kernel's directory."""
    out, origin = directory(kernel), user(kernel)
    for program in _programs_of(kernel):
        if not (link := out / program.relative_to(origin)).exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(program)


def programs(kernel: Kernel, goals: Sequence[str] = ("all",)) -> list[Path]:
    """Build goals of selftests/Makefile, and return all the programs that there are."""
    make = ["make", "-k", steps.JOBS, "-C", paths.SELFTESTS, f"O={user(kernel)}"]
    make += [f"PAGE_BYTES={kernel.page_size}", *foreign.compiler(kernel.processor)]
    with steps.locked(paths.BUILD / "make"):
        try:
            _make("programs", [*make, *goals])
        finally:
            _show_programs(kernel)
    return _programs_of(kernel)


def _for_kernel(kernel: Kernel, places: Sequence[str], make: Callable[[], list[Path]]) -> None:
    # Only a kernel in the cache never changes.
    if kernel.entry.parent == paths.CACHE:
        with steps.locked(paths.BUILD / "make"):
            out = directory(kernel)
        prebuilt.obtain(kernel.entry.name, places, out, make)
    else:
        make()


def module_to_run(kernel: Kernel) -> None:
    """Have ferrule.ko, if possible from the cache and so without its objects."""
    _for_kernel(kernel, _MODULE_SOURCES, lambda: [module(kernel)])


def selftests_to_run(kernel: Kernel) -> None:
    """Likewise the selftests' programs and modules."""
    tools = packages.versions("gcc", "libc6", "libibverbs1") + user(kernel).name
    try:
        prebuilt.obtain(tools, _PROGRAM_SOURCES, user(kernel), lambda: programs(kernel))
    finally:
        with steps.locked(paths.BUILD / "make"):
            _show_programs(kernel)
        _for_kernel(kernel, ["selftests"], lambda: test_modules(kernel))


def module_tree(kernel: Kernel) -> Path:
    """What the guest sees as /lib/modules/RELEASE: the kernel's modules and ferrule.ko."""
    if paths.BUNDLED:
        return kernel.modules
    with steps.locked(paths.BUILD / "make"):
        out = directory(kernel)
        steps.output("cp", "--archive", "--update", kernel.entry / "lib", out)
        tree = out / kernel.modules.relative_to(kernel.entry)
        ours, shown = out / "ferrule.ko", tree / "updates/ferrule.ko"
        if ours.exists() and not (shown.exists() and filecmp.cmp(ours, shown, shallow=False)):
            shown.parent.mkdir(exist_ok=True)
            shutil.copy(ours, shown)
        # The copy may have brought an index that lacks ferrule.ko.
        indexed = "updates/ferrule.ko" in (tree / "modules.dep").read_text()
        steps.output("depmod", *(["--quick"] if indexed else []), "-b", out, tree.name)
        return tree
