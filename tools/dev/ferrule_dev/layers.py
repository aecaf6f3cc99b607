# SPDX-License-Identifier: GPL-2.0
"""The linters of structure: imports point down, in no cycle, and C shims only forward."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ferrule import paths
from ferrule.exits import Error

from . import cycles, rust_paths
from .cycles import Module
from .rust_paths import Mention


@dataclass(frozen=True)
class Crate:
    """A crate's top-level modules, and what each may name."""

    # Top first. A module may use lower layers, and its own layer if that makes no cycle.
    layers: Sequence[Sequence[str]]
    # Whether it may name only the paths in _PURE of the kernel's crates.
    pure: bool = False
    # Modules of one folder, as "folder/name", that may use each other. Any other cycle is a fault.
    knots: Sequence[Sequence[str]] = ()


# What the simulator has in place of the kernel.
_PURE = [
    "kernel::alloc",
    "kernel::fmt",
    "kernel::prelude",
    "kernel::str::CString",
    "kernel::time",
    "rdma::base::Span",
    "rdma::ib",
]

# A port holds its queue pairs, and each of those its port. These are the two and their fields.
_PORT_AND_QP = """port ah denial journal line lines multicast numbers sweep xrc
                  qp context delay probes scheduled"""
# The ledger holds each kernel user, which reports to the ledger, as the DMA probes do.
_KERNEL_USERS = "client dma ledger"

CRATES = {
    "ferrule": Crate(
        layers=[
            ["device"],
            ["transport"],
            ["check"],
            ["queue"],
            ["memory", "wire"],
            ["card", "counters", "inject", "params", "settings"],
        ],
        knots=[
            [f"transport/{name}" for name in _PORT_AND_QP.split()],
            [f"check/kernel_users/{name}" for name in _KERNEL_USERS.split()],
        ],
    ),
    "protocol": Crate(
        layers=[["schedule"], ["qp"], ["queue"], ["memory", "wire"], ["counters", "ids", "limits"]],
        pure=True,
    ),
    "check": Crate(layers=[["model"], ["cards", "rules"], ["json"]]),
    "rdma": Crate(layers=[["soft"], ["registration"], ["mem", "verbs"], ["base", "ib"]]),
    "layer": Crate(
        layers=[
            ["hooks"],
            ["faults", "state"],
            ["driver", "recorder"],
            ["child", "verdict"],
            ["sanitizers", "stacks"],
            ["json", "run", "ticker", "unwind"],
            ["process", "sys"],
        ]
    ),
}

# A crate's root, Cargo's tests, which are other crates, and what a build in place leaves.
_NOT_MODULES = ("lib.rs", "tests/*.rs", "generated.rs", "target/**/*.rs")
_KERNEL_CRATES = ("bindings", "kernel", "rdma")
_EXPORTED_MACRO = re.compile(r"#\[macro_export\][^!]*macro_rules! *(\w+)")

_NOT_C_CODE = re.compile(
    r"""/\*(?s:.*?)\*/ | //.* | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'
    | ^\#\s*(?:if|el)(?:.*\\\n)*.*""",
    re.VERBOSE | re.MULTILINE,
)
_C_CONTROL = re.compile(r"\b(?:if|for|while|switch|goto|\w*for_?each\w*)\b|\?|&&|\|\|")


def _modules(root: Path) -> dict[Module, Path]:
    """The file of each module but the crate's root."""
    modules = {}
    others = {source for pattern in _NOT_MODULES for source in root.glob(pattern)}
    for source in sorted(set(root.rglob("*.rs")) - others):
        names = source.relative_to(root).with_suffix("").parts
        modules[names[:-1] if names[-1] == "mod" else names] = source
    return modules


def import_faults(root: Path, crate: Crate) -> Iterator[str]:
    """A line for each breach of the crate's layers, and each cycle, in the sources under `root`."""
    modules = _modules(root)
    depth = {name: number for number, layer in enumerate(crate.layers) for name in layer}
    for name in sorted({module[0] for module in modules} - set(depth)):
        yield f"{name}: this module has no layer in {Path(__file__).name}"

    texts = {module: source.read_text() for module, source in modules.items()}
    # The top-level module that defines each exported macro, whose path does not show it.
    homes = {name: at[0] for at, text in texts.items() for name in _EXPORTED_MACRO.findall(text)}
    files = {module: str(source.relative_to(root)) for module, source in modules.items()}
    allowed: dict[Module, list[Mention]] = {module: [] for module in modules}
    for module, text in texts.items():
        for mention in rust_paths.mentions(text, module):
            place, user = f"{files[module]}:{mention.line}", module[0]
            first, used, *_ = *mention.path, ""
            used = used if used in depth else homes.get(used, used)
            is_pure = any(f"{mention}::".startswith(f"{path}::") for path in _PURE)
            if first in _KERNEL_CRATES and crate.pure and not is_pure:
                yield f"{place}: {user} may use no kernel service, but names {mention}"
            # What is in no module is in the crate's root, which is above them all.
            elif first == "crate" and depth.get(used, -1) < depth.get(user, -1):
                yield f"{place}: {user} names {mention}, which is above it"
            else:
                allowed[module].append(mention)
    yield from cycles.faults(allowed, files, crate.knots)


def shim_faults(text: str) -> Iterator[str]:
    """A line for each branch or loop in C source. The preprocessor's conditions are neither."""
    code = _NOT_C_CODE.sub(lambda match: "\n" * match[0].count("\n"), text)
    for number, line in enumerate(code.splitlines(), 1):
        if control := _C_CONTROL.search(line):
            yield f"{number}: {control[0]}"


def check_imports() -> None:
    """lint/layers."""
    # Each module of a crate that is not listed is a fault, for it has no layer.
    faults = [
        f"rust/{root.name}/{fault}"
        for root in sorted(source.parent for source in paths.SOURCE.glob("rust/*/lib.rs"))
        for fault in import_faults(root, CRATES.get(root.name, Crate(layers=[])))
    ]
    if faults:
        raise Error("\n".join(["imports must point down:", *faults]))


def check_shims() -> None:
    """lint/shims."""
    faults = [
        f"{source.relative_to(paths.SOURCE)}:{fault}"
        for source in sorted(paths.SOURCE.glob("rust/bindings/**/*.[ch]"))
        if not source.name.endswith(".mod.c")
        for fault in shim_faults(source.read_text())
    ]
    if faults:
        raise Error("\n".join(["C shims only forward; move this logic to Rust:", *faults]))
