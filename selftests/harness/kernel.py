# SPDX-License-Identifier: GPL-2.0
"""Guest kernels: built once from unpatched source, and cached by their inputs."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import archive, paths, root, steps

FRAGMENT = paths.CHECKOUT / ".config.fragment"

NEXT_SERIES = "7.3"
NEXT_SUITE = "trixie-backports"
NAMES = ("default", "debug", NEXT_SERIES)


@dataclass(frozen=True)
class Kernel:
    """A cache entry: the build tree in build/ and its installed modules in lib/modules/."""

    name: str
    entry: Path
    flags: Sequence[str] = ()

    @property
    def tree(self) -> Path:
        """What KDIR= would name."""
        return self.entry / "build"

    @property
    def image(self) -> Path:
        """What QEMU boots."""
        return self.tree / "arch/x86/boot/bzImage"

    @property
    def release(self) -> str:
        """What uname -r prints."""
        return (self.tree / "include/config/kernel.release").read_text().strip()

    def make(self, *arguments: object) -> list[object]:
        """A make command in the build tree."""
        return ["make", "-C", self.tree, steps.JOBS, *self.flags, *arguments]


def versions(*packages: str) -> str:
    """The root's version of each package, one a line."""
    return steps.output("dpkg-query", "-W", "-f", "${Package} ${Version}\n", *packages)


def unpacked_source() -> Path:
    """The source tree of the pinned series."""
    source = Path(f"/usr/src/linux-source-{root.SERIES}")
    with steps.locked(source):
        if not source.exists():
            steps.say(f"unpacking Linux {root.SERIES}")
            unpack(Path(f"{source}.tar.xz"), source)
    return source


def unpack(tarball: Path, target: Path) -> None:
    """Unpack a source archive, so that the target is either whole or absent."""
    partial = Path(f"{target}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    steps.output("tar", "-xf", tarball, "-C", partial, "--strip-components=1", "--no-same-owner")
    partial.rename(target)


def _options(fragments: Sequence[Path]) -> list[str]:
    """The lines that set an option. Where two fragments set one, the later wins."""
    text = "".join(fragment.read_text() for fragment in fragments)
    lines = re.finditer(r"^(?:# )?(CONFIG_\w+)(?:=.*| is not set)$", text, re.M)
    return list({line[1]: line[0] for line in lines}.values())


def describe(name: str, source: str, fragments: Sequence[Path], flags: Sequence[str]) -> Kernel:
    """The cache entry for a kernel; `source` identifies the source's version."""
    tools = versions("rustc", "bindgen", "clang" if "LLVM=1" in flags else "gcc")
    key = steps.digest(source, tools, *flags, *_options(fragments))
    return Kernel(name, paths.CACHE / f"kernel-{name}-{key}", flags)


def build(kernel: Kernel, source: Path, fragments: Sequence[Path]) -> None:
    """Fill the entry unless it is complete. An interrupted build resumes."""
    with steps.locked(kernel.entry):
        if (kernel.entry / "done").exists():
            return
        steps.say(f"building the {kernel.name} kernel, once, in {kernel.entry}")
        log = kernel.entry / "build.log"
        config = kernel.tree / ".config"
        make = ["make", "-C", source, f"O={kernel.tree}", *kernel.flags]
        options = _options(fragments)

        steps.step("configuring the kernel", [*make, "tinyconfig"], log)
        config.write_text(config.read_text() + "\n".join(options) + "\n")
        steps.step("configuring the kernel", [*make, "olddefconfig"], log)
        kept = config.read_text().splitlines()
        if lost := [line for line in options if line.startswith("CONFIG") and line not in kept]:
            if "CONFIG_RUST=y" in lost:
                steps.step("checking the Rust toolchain", [*make, "rustavailable"], log)
            raise steps.Error(f"the kernel's configuration dropped {', '.join(lost)}")

        steps.step(f"building the {kernel.name} kernel", [*make, steps.JOBS], log)
        install = [*make, f"INSTALL_MOD_PATH={kernel.entry}", "modules_install"]
        steps.step("installing its modules", install, kernel.entry / "install.log")
        (kernel.entry / "done").touch()


def _next_source() -> tuple[Path, str]:
    """The source of the next series, and its version."""
    package = f"linux-source-{NEXT_SERIES}"
    download = archive.fetch(package, lambda _: [package], NEXT_SUITE)
    source = download / "source"
    (deb,) = download.glob("*.deb")
    with steps.locked(source):
        if not source.exists():
            steps.say(f"unpacking Linux {NEXT_SERIES}")
            steps.output("dpkg-deb", "--extract", deb, download / "contents")
            unpack(download / f"contents/usr/src/{package}.tar.xz", source)
            shutil.rmtree(download / "contents")
    return source, deb.name


def ensure(name: str) -> Kernel:
    """Return one of the kernels in NAMES, built."""
    if name == NEXT_SERIES:
        source, version = _next_source()
        fragments = [paths.HARNESS / "smoke.config"]
        kernel = describe(name, version, fragments, [])
        build(kernel, source, fragments)
        return kernel
    recipes = {
        "default": ([FRAGMENT], []),
        "debug": ([FRAGMENT, paths.HARNESS / "debug.config"], ["LLVM=1"]),
    }
    fragments, flags = recipes[name]
    kernel = describe(name, versions(f"linux-source-{root.SERIES}"), fragments, flags)
    build(kernel, unpacked_source(), fragments)
    return kernel
