# SPDX-License-Identifier: GPL-2.0
"""Build results, cached by the contents of their sources, so that a new clone builds nothing."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from . import paths, steps

_STORE = paths.CACHE / "prebuilt"
_KEPT = 24
_NOT_SOURCE = {"__pycache__", "target", "harness", "sim", "rdma-core"}


def _sources(places: Sequence[str]) -> Iterator[Path]:
    for place in (paths.CHECKOUT / name for name in places):
        if place.is_file():
            yield place
        for directory, children, names in os.walk(place):
            children[:] = set(children) - _NOT_SOURCE
            yield from (Path(directory, name) for name in names if not name.endswith(".py"))


def fingerprint(context: str, files: Sequence[Path]) -> str:
    """A key for the context, and for the names and contents of files in the checkout."""
    sums = [hashlib.sha256(path.read_bytes()).hexdigest() for path in files]
    return steps.digest(context, *(str(path.relative_to(paths.CHECKOUT)) for path in files), *sums)


def _key(context: str, places: Sequence[str]) -> str:
    return fingerprint(context, [path for path in sorted(_sources(places)) if path.is_file()])


def _copy(files: Sequence[Path], origin: Path, target: Path) -> None:
    for file in files:
        copy = target / file.relative_to(origin)
        if not (copy.exists() and copy.read_bytes() == file.read_bytes()):
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)
            shutil.copy(file, copy)
            # To make, it is then out of date, as it should be with no objects behind it.
            os.utime(copy, (0, 0))


def obtain(context: str, places: Sequence[str], out: Path, build: Callable[[], list[Path]]) -> None:
    """Have in `out` the files that `build` makes there and returns.

    They depend on the checkout's `places`, and on whatever `context` identifies.
    """
    entry = _STORE / _key(context, places)
    with steps.locked(_STORE):
        if entry.exists():
            entry.touch()
            _copy([path for path in entry.rglob("*") if path.is_file()], entry, out)
            return
    made = build()
    with steps.locked(_STORE):
        # A source that was edited meanwhile may or may not be in the result.
        if not entry.exists() and entry.name == _key(context, places):
            partial = _STORE / "partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            _copy(made, out, partial)
            partial.rename(entry)
            for old in sorted(_STORE.iterdir(), key=os.path.getmtime)[:-_KEPT]:
                shutil.rmtree(old)
