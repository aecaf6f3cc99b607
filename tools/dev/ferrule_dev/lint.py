# SPDX-License-Identifier: GPL-2.0
"""The linters and formatters. Their settings are the dot files at the top of the checkout."""

import functools
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ferrule import paths, steps
from ferrule.driver import module
from ferrule.exits import Error
from ferrule.kernels import built, source
from ferrule.kernels.kernel import Kernel

from . import cargo, cfi, kbuild, layers, packages

GROUPS = ("module", "llvm", "lint", "sim", "docs")

_NOT_SOURCE = {".git", "build", "target", "__pycache__"}
_BUILT = re.compile(r".*\.(mod\.c|cmd|d)|generated\.rs|Cargo\.lock")
_LICENSED = (".c", ".h", ".py", ".rs", ".rst", ".sh")
_MAX_FRAME = 2560
_TESTING_OPTION = re.compile(r"^--cfg=CONFIG_KUNIT.*\n", re.M)
_KSYM_NAME_LEN = 512
_RUFF_CACHE = f"--cache-dir={paths.BUILD}/ruff"


def sources() -> list[Path]:
    """Every file of the checkout that is not built."""
    found = []
    for directory, children, names in os.walk(paths.SOURCE):
        children[:] = set(children) - _NOT_SOURCE
        found += [Path(directory, name) for name in names if not _BUILT.fullmatch(name)]
    return sorted(path.relative_to(paths.SOURCE) for path in found)


def _files(*suffixes: str) -> list[Path]:
    return [path for path in sources() if path.suffix in suffixes]


def _check(*command: object) -> None:
    name = Path(str(command[0])).name
    steps.step(name, command, paths.LOGS / f"lint-{name}.log")


def _licences() -> None:
    tag = "SPDX-License-Identifier: "
    if bare := [str(path) for path in _files(*_LICENSED) if tag not in path.read_text()[:200]]:
        raise Error(f"no SPDX line in: {' '.join(bare)}")


def _clippy(target: Kernel) -> None:
    # Apart from the ordinary build, or each would undo the other's objects.
    out = module.directory(target, "-clippy")
    strict = ["CLIPPY=1", "KRUSTFLAGS=-Dwarnings", "KCFLAGS=-Werror"]
    command = target.make("-s", f"M={paths.SOURCE}", f"MO={out}", *strict)
    steps.step("clippy", command, paths.LOGS / "lint-clippy.log")
    clippy_without_testing(target, out)


def _symbols(out: Path) -> None:
    """With function padding, as in Debian's kernel, objtool warns of names it cannot prefix."""
    names = steps.output("nm", "--format=just-symbols", out / "ferrule.ko").split()
    if long := [name for name in names if len(f"__pfx_{name}") >= _KSYM_NAME_LEN]:
        raise Error("\n".join(["these symbols are too long:", *long]))


def _frame_sizes(listing: str) -> dict[str, int]:
    """By function. The kernel's checkstack.pl would count a frame again for each return."""
    sizes = {}
    for name, body in re.findall(r"^[0-9a-f]+ <(.*)>:\n((?:.+\n)*)", listing, re.M):
        if room := re.search(r"sub\s+(?:\$|sp, sp, #)(0x\w+)(?:,%rsp|(, lsl #12)|$)", body, re.M):
            sizes[name] = int(room[1], 16) << (12 if room[2] else 0)
    return sizes


def _frames() -> None:
    """CONFIG_FRAME_WARN does not reach rustc, and a task's whole stack has 16 KiB.

    The limit is for the default kernel's options. Sanitizers make frames and stacks larger.
    """
    ko = kbuild.built(built.ensure("default")) / "ferrule.ko"
    frames = _frame_sizes(steps.output("objdump", "--disassemble", "--demangle", ko))
    if not frames:
        raise Error("found no stack frame in the module's disassembly")
    if large := [f"{size} {name}" for name, size in frames.items() if size > _MAX_FRAME]:
        raise Error("\n".join([f"these stack frames have over {_MAX_FRAME} bytes:", *large]))


def clippy_without_testing(target: Kernel, out: Path) -> None:
    """Check again as for a production kernel, where code that only tests use is dead."""
    options = (target.tree / "include/generated/rustc_cfg").read_text()
    fewer = out / "production.cfg"
    fewer.write_text(_TESTING_OPTION.sub("", options))
    from_kbuild = ["RUSTC_BOOTSTRAP=1", f"CLIPPY_CONF_DIR={target.tree}/source"]
    for crate in ("rdma", "protocol", "ferrule"):
        words = kbuild.rustc_command(out, crate)
        (index,) = (at for at, word in enumerate(words) if word.endswith("/rustc_cfg"))
        words[index] = f"@{fewer}"
        command = ["env", *from_kbuild, *words, f"--emit=metadata={out}/production.rmeta"]
        steps.step("clippy without KUnit", command, paths.LOGS / "lint-clippy.log", cwd=out)


def _checkpatch() -> None:
    script = source.unpacked() / "scripts/checkpatch.pl"

    def complaints(path: Path) -> str:
        # These ask for what only the kernel has, or forbid what programs need.
        user = "SPLIT_STRING,VOLATILE,PREFER_DEFINED_ATTRIBUTE_MACRO,PREFER_KERNEL_TYPES,STRCPY"
        user += ",STRNCPY,SSCANF_TO_KSTRTO,NAKED_SSCANF,USE_NEGATIVE_ERRNO"
        in_kernel = "rust" in path.parts or "kmod" in path.parts
        try:
            steps.output(script, *([] if in_kernel else ["--ignore", user]), "--file", path)
        except Error as error:
            return str(error).partition("\n")[2]
        return ""

    with ThreadPoolExecutor(steps.CPUS) as pool:
        if text := "".join(pool.map(complaints, _files(".c", ".h"))):
            raise Error(f"checkpatch failed:\n{text}")


def _shellcheck() -> None:
    scripts = [path for path in _files("", ".postrm") if re.match(rb"#!.*sh\n", path.read_bytes())]
    _check("shellcheck", *scripts, *_files(".sh"))


def _workflows() -> None:
    for path in _files(".yml"):
        schema = "actions" if path.name == "action.yml" else "workflows"
        _check("check-jsonschema", f"--builtin-schema=vendor.github-{schema}", path)


def _clippy_sim() -> None:
    with cargo.command("clippy", "--quiet", "--all-targets", "--", "-Dwarnings") as command:
        steps.step("clippy", command, paths.LOGS / "lint-clippy-sim.log")


def _clippy_layer() -> None:
    strict = ["--quiet", "--all-targets", "--", "-Dwarnings"]
    with cargo.command("clippy", *strict, package=cargo.MODEL) as command:
        steps.step("clippy", command, paths.LOGS / "lint-clippy-model.log")
    variables = [f"O={paths.BUILD}/layer-clippy", "RUSTC=clippy-driver", "RUSTFLAGS=-Dwarnings"]
    # Or clippy would ask for functions that the kernel's oldest compiler lacks.
    variables.append("CARGO_PKG_RUST_VERSION=1.85.0")
    _check("make", "-s", "-C", paths.SOURCE / "rust/layer", *variables)


def _mypy() -> None:
    tools = [path for path in _files(".py") if path.parts[0] == "tools"]
    typed = [*tools, "selftests/runner", "selftests/lib", "selftests/make.py"]
    _check("mypy", f"--cache-dir={paths.BUILD}/mypy", *typed)
    # On its own, because its module names may clash with those above.
    if bench := sorted(paths.SOURCE.glob("bench/*.py")):
        _check("mypy", f"--cache-dir={paths.BUILD}/mypy-bench", *bench)


def linters(target: Callable[[], Kernel]) -> dict[str, Callable[[], None]]:
    """Each linter by name; one fails by raising Error. `target` builds the kernel."""
    call = functools.partial
    return {
        "spdx": call(_licences),
        "rustfmt": call(_check, "rustfmt", "--check", "--files-with-diff", *_files(".rs")),
        "clippy": lambda: _clippy(target()),
        "clippy-sim": _clippy_sim,
        "clippy-layer": _clippy_layer,
        "layers": layers.check_imports,
        "shims": layers.check_shims,
        "cfi": lambda: cfi.check(kbuild.built(target())),
        "symbols": lambda: _symbols(kbuild.built(target())),
        "frames": _frames,
        "checkpatch": call(_checkpatch),
        "shellcheck": call(_shellcheck),
        "ruff": call(_check, "ruff", "check", "--output-format=concise", _RUFF_CACHE),
        "ruff-format": call(_check, "ruff", "format", "--check", _RUFF_CACHE),
        "workflow": call(_workflows),
        "mypy": call(_mypy),
    }


def reformat(named: list[Path]) -> None:
    """Format the named files and directories, or everything."""
    packages.need("module", "lint")
    places = named or [Path()]

    def chosen(suffix: str) -> list[Path]:
        return [path for path in _files(suffix) if any(map(path.is_relative_to, places))]

    for path in chosen(".rs"):
        # Through a pipe, or rustfmt would go on into the file's submodules.
        text = steps.output("sh", "-c", 'rustfmt <"$1"', "sh", path)
        if text != path.read_text():
            path.write_text(text)
    if python := chosen(".py"):
        steps.output("ruff", "check", _RUFF_CACHE, "--select=I", "--fix", *python)
        steps.output("ruff", "format", _RUFF_CACHE, *python)
