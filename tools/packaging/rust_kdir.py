#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Prints a KDIR in which a Rust module can be built, given Debian's kernel headers.

Those headers lack the metadata of the kernel's Rust crates. It can be made
again from the same source, configuration and rustc: symbol names hash only
the crate's name and the compiler's version, so they match the running kernel.
The result is cached, as a copy of the headers in symbolic links plus rust/.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# What the C tools can do changes with their minor updates, and moves no structure.
_TOOL_FEATURE = re.compile(r"CONFIG_(CC|AS|LD|GCC|GCC\d+|TOOLS)_")
# Two thirds of the source, of which preparing a tree reads nothing.
_UNUSED = (
    "drivers/*.c drivers/gpu/drm/amd/include drivers/net/*.h sound/*.[ch] fs/*.c net/*.c "
    "arch/*/boot/dts Documentation/devicetree Documentation/*.rst tools/perf tools/testing"
).split()


def run(*command: str | Path) -> str:
    """Run a command, free of the variables of the make that called this program."""
    environment = {"PATH": os.environ["PATH"]}
    try:
        return subprocess.check_output(command, env=environment, text=True).strip()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"ferrule: {error}\nDocumentation/install.rst lists the packages this needs.")


def switches(config: str) -> set[str]:
    """The options that are on."""
    lines = re.findall(r"^CONFIG_\w+=[ym]$", config, re.M)
    return {line for line in lines if not _TOOL_FEATURE.match(line)}


def build_crates(headers: Path, config: str, scratch: Path) -> Path:
    """Build the kernel's Rust crates in a fresh source tree, and return the tree."""
    version = re.findall(r"^# Linux/\S+ (\S+) Kernel Configuration$", config, re.M)[0]
    package = "linux-source-" + ".".join(version.split(".")[:2])
    archive = Path(f"/usr/src/{package}.tar.xz")
    if not archive.exists():
        sys.exit(f"ferrule: {headers} has no Rust metadata; to make it, install {package}")
    wanted = re.findall(r'^CONFIG_RUSTC_VERSION_TEXT="(.*)"$', config, re.M)[0]
    if (rustc := run("rustc", "--version")) != wanted:
        sys.exit(
            f"ferrule: the kernel was built by\n  {wanted}\nbut the rustc in PATH is\n  {rustc}"
        )

    print(f"ferrule: making Rust metadata for Linux {version}, once", file=sys.stderr)
    run("tar", "-xf", archive, "-C", scratch, *(f"--exclude={package}/{x}" for x in _UNUSED))
    tree = scratch / package
    if (found := run("make", "-sC", tree, "kernelversion")) != version:
        sys.exit(f"ferrule: the kernel is {version} but {package} is {found}")
    for name in (".config", ".kernelvariables"):
        if (headers / name).exists():
            shutil.copy(headers / name, tree)
    run("make", "-sC", tree, "olddefconfig")
    # Another configuration would give Rust wrong layouts for the kernel's structures.
    if changed := switches(config) ^ switches((tree / ".config").read_text()):
        run("make", "-sC", tree, "rustavailable")
        sys.exit(f"ferrule: with the tools installed, these differ: {' '.join(sorted(changed))}")
    run("make", "-sC", tree, f"-j{os.cpu_count()}", "prepare")
    return tree


def assemble(headers: Path, tree: Path, staged: Path, final: Path) -> None:
    """Make the new KDIR at `staged`, for use at `final`."""
    run("cp", "--recursive", "--dereference", "--symbolic-link", headers, staged)
    makefile = (headers / "Makefile").read_text().replace(f"={headers}\n", f"={final}\n")
    (staged / "Makefile").unlink()
    (staged / "Makefile").write_text(makefile)
    (staged / "rust").mkdir(exist_ok=True)
    for made in (*tree.glob("rust/*.rmeta"), *tree.glob("rust/*.so"), tree / "scripts/target.json"):
        # Never write through a link into the headers.
        (staged / made.relative_to(tree)).unlink(missing_ok=True)
        shutil.copy(made, staged / made.relative_to(tree))


def main(headers: Path) -> None:
    """Print the cached directory, making it first if need be."""
    config = (headers / ".config").read_text()
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("FERRULE_CACHE") or user_cache / "ferrule").resolve()
    key = hashlib.sha256(f"{headers}{config}".encode()).hexdigest()[:12]
    final = cache / f"kdir-{key}"
    if not final.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as name:
            scratch = Path(name)
            assemble(headers, build_crates(headers, config, scratch), scratch / "kdir", final)
            if not final.exists():
                (scratch / "kdir").rename(final)
    print(final)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
