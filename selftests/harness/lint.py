# SPDX-License-Identifier: GPL-2.0
"""The linters and formatters. Their settings are the dot files at the top of the checkout."""

import functools
import os
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import build, cfi, layers, packages, paths, sim, source, steps
from .kernel import Kernel
from .results import Report

_NOT_SOURCE = {".git", "build", "target", "__pycache__"}
_BUILT = re.compile(r".*\.(mod\.c|cmd|d)|generated\.rs|Cargo\.lock")
_LICENSED = (".c", ".h", ".py", ".rs", ".rst", ".sh")
_TESTING_OPTION = re.compile(r"^--cfg=CONFIG_(KUNIT|FAULT_INJECTION).*\n", re.M)
_WORKFLOW_SCHEMA = "--builtin-schema=vendor.github-workflows"
_RUFF_CACHE = f"--cache-dir={paths.BUILD}/ruff"


def sources() -> list[Path]:
    """Every file of the checkout that is not built."""
    found = []
    for directory, children, names in os.walk(paths.CHECKOUT):
        children[:] = set(children) - _NOT_SOURCE
        found += [Path(directory, name) for name in names if not _BUILT.fullmatch(name)]
    return sorted(path.relative_to(paths.CHECKOUT) for path in found)


def _files(*suffixes: str) -> list[Path]:
    return [path for path in sources() if path.suffix in suffixes]


def _check(*command: object) -> None:
    name = Path(str(command[0])).name
    steps.step(name, command, paths.LOGS / f"lint-{name}.log")


def _licences() -> None:
    tag = "SPDX-License-Identifier: "
    if bare := [str(path) for path in _files(*_LICENSED) if tag not in path.read_text()[:200]]:
        raise steps.Error(f"no SPDX line in: {' '.join(bare)}")


def _clippy(target: Kernel) -> None:
    # Apart from the ordinary build, or each would undo the other's objects.
    out = build.directory(target, "-clippy")
    strict = ["CLIPPY=1", "KRUSTFLAGS=-Dwarnings", "KCFLAGS=-Werror"]
    command = target.make("-s", f"M={paths.CHECKOUT}", f"MO={out}", *strict)
    steps.step("clippy", command, paths.LOGS / "lint-clippy.log")
    clippy_without_testing(target, out)


def clippy_without_testing(target: Kernel, out: Path) -> None:
    """Check again as for a production kernel, where code that only tests use is dead."""
    options = (target.tree / "include/generated/rustc_cfg").read_text()
    fewer = out / "production.cfg"
    fewer.write_text(_TESTING_OPTION.sub("", options))
    from_kbuild = ["RUSTC_BOOTSTRAP=1", f"CLIPPY_CONF_DIR={target.tree}/source"]
    for crate in ("rdma", "ferrule"):
        words = build.rustc_command(out, crate)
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
        except steps.Error as error:
            return str(error).partition("\n")[2]
        return ""

    with ThreadPoolExecutor(steps.CPUS) as pool:
        if text := "".join(pool.map(complaints, _files(".c", ".h"))):
            raise steps.Error(f"checkpatch failed:\n{text}")


def _shellcheck() -> None:
    scripts = [path for path in _files("", ".postrm") if re.match(rb"#!.*sh\n", path.read_bytes())]
    _check("shellcheck", *scripts, *_files(".sh"))


def _mypy() -> None:
    typed = [paths.HARNESS, paths.SELFTESTS / "lib", *paths.CHECKOUT.glob("tools/**/*.py")]
    _check("mypy", f"--cache-dir={paths.BUILD}/mypy", *typed, "tools/ferrule")
    # On its own, because its module names may clash with those above.
    if bench := sorted(paths.SELFTESTS.glob("bench/*.py")):
        _check("mypy", f"--cache-dir={paths.BUILD}/mypy-bench", *bench)


def linters(target: Callable[[], Kernel]) -> dict[str, Callable[[], None]]:
    """Each linter by name; one fails by raising Error. `target` builds the kernel."""
    call = functools.partial
    return {
        "spdx": call(_licences),
        "rustfmt": call(_check, "rustfmt", "--check", "--files-with-diff", *_files(".rs")),
        "clippy": lambda: _clippy(target()),
        "clippy-sim": sim.clippy,
        "layers": layers.check_imports,
        "shims": layers.check_shims,
        "cfi": lambda: cfi.check(build.built(target())),
        "checkpatch": call(_checkpatch),
        "shellcheck": call(_shellcheck),
        "ruff": call(_check, "ruff", "check", "--output-format=concise", _RUFF_CACHE),
        "ruff-format": call(_check, "ruff", "format", "--check", _RUFF_CACHE),
        "workflow": call(_check, "check-jsonschema", _WORKFLOW_SCHEMA, *_files(".yml")),
        "mypy": call(_mypy),
    }


def run(every: Mapping[str, Callable[[], None]], names: list[str], report: Report) -> None:
    """Run the linters that TESTS= names as lint/NAME, or else all."""
    packages.need("module", "llvm", "lint", "sim", "docs")
    chosen = {name.removeprefix("lint/") for name in names if name.startswith("lint/")}
    for name, linter in every.items():
        if name in chosen or not chosen:
            report.attempt_once(f"lint/{name}", linter)


def reformat(names: list[str]) -> None:
    """Format the named files and directories, or everything."""
    packages.need("module", "lint")
    places = [Path(name) for name in names or ["."]]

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
