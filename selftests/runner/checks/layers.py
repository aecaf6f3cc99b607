# SPDX-License-Identifier: GPL-2.0
"""What the linters of structure must find, and must let pass."""

import tempfile
from pathlib import Path

from ferrule.exits import Error
from ferrule_dev import layers

_LAYERS = [["top"], ["a", "b", "c"], ["low"]]
_MACRO = "#[macro_export]\nmacro_rules! m { () => {} }"
_CIRCLE = {"b/x.rs": "use super::y::Y;", "b/y.rs": "use super::x::X;"}

# The files of a crate, and part of each fault that they have.
_IMPORTS: list[tuple[dict[str, str], list[str]]] = [
    ({"lib.rs": "use top::X;", "top.rs": "use crate::{a::X, low};", "a.rs": "use crate::b;"}, []),
    ({"low.rs": "\nuse crate::top::X;"}, ["low.rs:2: low names crate::top::X"]),
    ({"b.rs": "use crate::{low::{self, X as Y},\n{top::{Z}},\n};"}, [":2: b names crate::top::Z"]),
    ({"b.rs": "use {core::mem, crate::{low::*, top}};"}, ["crate::top"]),
    ({"b.rs": "fn f() { g(crate::top::f::<crate::top::X>()) }"}, ["top::f", "top::X"]),
    ({"b.rs": "macro_rules! m { () => { $crate::top::X } }"}, ["crate::top::X"]),
    ({"b/mod.rs": "use super::top;", "b/x.rs": "use super::top;"}, ["b/mod.rs:1"]),
    ({"b/x/y.rs": "use super::{super::{super::top, top}};"}, ["crate::top"]),
    ({"b.rs": "mod tests { use super::top; }\nuse self::super::top;"}, ["b.rs:2"]),
    ({"b.rs": "use crate::*;\nuse crate as all;\nuse crate::Root;"}, [":1", ":2", ":3"]),
    ({"b.rs": "pub(crate) fn f<'a>() {} pub(super) struct S; pub(in crate::b) struct T;"}, []),
    ({"b.rs": '// crate::top\n/* /* */ crate::top */ "\\" crate::top" r#"" crate::top"#'}, []),
    ({"b.rs": "fn f<'a>(x: &'a u8) { g('\"', '\\'', crate::top::X, '\"') }"}, ["crate::top::X"]),
    ({"top.rs": _MACRO, "b.rs": "use crate::m;"}, ["crate::m"]),
    ({"low.rs": _MACRO, "b.rs": "use crate::m;"}, []),
    (
        {"a.rs": "use crate::b;", "b.rs": "use crate::c;", "c.rs": "use crate::a;"},
        ["a names b, in a cycle", "b names c, in a cycle", "c names a, in a cycle"],
    ),
    ({"new/mod.rs": ""}, ["new: this module has no layer"]),
    ({"generated.rs": "", "target/debug/out.rs": ""}, []),
    ({"tests/x.rs": "use crate::world;", "b/tests/x.rs": "use crate::top;"}, ["b/tests/x.rs:1"]),
    ({"a.rs": "use kernel::{time::Delta, sync::Arc};"}, ["::Arc"]),
    ({"a.rs": "use kernel::timer;\nimpl ::rdma::Y for X {}\nuse kernel as k;"}, [":1", ":2", ":3"]),
    (_CIRCLE, ["b/x.rs:1: x names y, in a cycle", "b/y.rs:1: y names x, in a cycle"]),
    ({"b/mod.rs": "use x::X; struct B;", "b/x.rs": "use super::B;", "b/y.rs": "use super::X;"}, []),
    (
        {"b/mod.rs": "use x::X as Z;", "b/x.rs": "use super::y;", "b/y.rs": "use crate::b::Z;"},
        ["x names y", "y names x"],
    ),
    (
        {"b/x/mod.rs": "", "b/x/deep.rs": "crate::b::y::f()", "b/y.rs": "use super::x::deep;"},
        ["b/x/deep.rs:1: x names y", "y names x"],
    ),
]
# The same, where b/x and b/y may use each other.
_KNOTTED: list[tuple[dict[str, str], list[str]]] = [
    (_CIRCLE, []),
    ({**_CIRCLE, "b/y.rs": ""}, ["b/x: this module is in no cycle", "b/y: this module"]),
    (
        {**_CIRCLE, "b/y.rs": "use super::{x, z};", "b/z.rs": "use super::x;"},
        ["b/y.rs:1: x names z", "z names x"],
    ),
]
_SHIMS = [
    ('/* if */\n#if A && B\nint iffy(int *p) { return f(&p, "?") | 1; } // for\n#endif', 0),
    ("if (a)\nfor (;;)\nwhile (a)\nswitch (a)\ngoto out;\nfor_each_sg(a)\nxa_for_each(a)", 7),
    ("return a ?: b;\nreturn a && b;\nreturn a || b;\n#define F(a) (a ? 1 : 0)", 4),
]


def imports() -> None:
    """Lint small crates."""
    _lint(layers.Crate(_LAYERS, pure=True), _IMPORTS)
    _lint(layers.Crate(_LAYERS, knots=[["b/x", "b/y"]]), _KNOTTED)


def _lint(crate: layers.Crate, cases: list[tuple[dict[str, str], list[str]]]) -> None:
    for files, expected in cases:
        with tempfile.TemporaryDirectory() as directory:
            for name, text in files.items():
                Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
                Path(directory, name).write_text(text)
            faults = list(layers.import_faults(Path(directory), crate))
        if len(faults) != len(expected) or not all(part in str(faults) for part in expected):
            raise Error(f"{files} gave {faults}, expected {expected}")


def shims() -> None:
    """Lint fragments of C."""
    for text, expected in _SHIMS:
        if len(faults := list(layers.shim_faults(text))) != expected:
            raise Error(f"{text!r} gave {faults}, expected {expected} faults")
