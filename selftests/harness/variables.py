# SPDX-License-Identifier: GPL-2.0
"""What the user asked for. make's variables and the command's options arrive as FERRULE_NAME."""

import os
import re
import shlex
from collections.abc import Collection, Iterable
from pathlib import Path

from . import steps


def get(name: str, default: str = "") -> str:
    """A variable's text."""
    return os.environ.get(f"FERRULE_{name}") or default


def put(name: str, items: Iterable[object]) -> None:
    """Set a variable to a list, for `words` to read in this process or one that it starts."""
    os.environ[f"FERRULE_{name}"] = shlex.join(map(str, items))


def words(name: str) -> list[str]:
    """A variable that is a list, with a shell's quoting."""
    try:
        return shlex.split(get(name))
    except ValueError as error:
        raise steps.Error(f"{name}={get(name)}: {error}") from None


def choice(name: str, choices: Collection[str]) -> str:
    """A variable that must be one of the choices, the first by default."""
    value = get(name, next(iter(choices)))
    if value not in choices:
        raise steps.Error(f"{name}={value} is not one of: {', '.join(choices)}")
    return value


def number(name: str, default: int, allowed: range) -> int:
    """A variable that is a whole number."""
    value = get(name, str(default))
    if not value.isdecimal() or int(value) not in allowed:
        raise steps.Error(f"{name}={value} is not a number from {allowed[0]} to {allowed[-1]}")
    return int(value)


def names(name: str) -> list[str]:
    """A list of plain names, which commas may also separate."""
    return get(name).replace(",", " ").split()


def shares() -> list[Path]:
    """The host directories that SHARE= names. One alone needs no quoting."""
    whole = get("SHARE")
    listed = [whole] if os.path.isdir(os.path.expanduser(whole)) else words("SHARE")
    return [Path(os.path.expanduser(share)).resolve() for share in listed]


def environment() -> dict[str, str]:
    """The variables that ENV= gives the guest. A bare name has the value that it has here."""
    given = {}
    for word in words("ENV"):
        name, equals, value = word.partition("=")
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.A):
            raise steps.Error(f"ENV: {word!r} is neither NAME=VALUE nor NAME")
        if not equals and name not in os.environ:
            raise steps.Error(f"ENV: {name} is not set; quote a value that has spaces")
        given[name] = value if equals else os.environ[name]
    return given


def settle() -> None:
    """On the host: replace what depends on its directory and environment, which the root lacks."""
    directories = shares()
    if output := get("OUTPUT"):
        file = Path(os.path.expanduser(output)).resolve()
        if file.is_dir() or not file.parent.is_dir():
            raise steps.Error(f"OUTPUT={output} must name a file in a directory that exists")
        os.environ["FERRULE_OUTPUT"] = str(file)
        directories.append(file.parent)
    put("SHARE", directories)
    put("ENV", [f"{name}={value}" for name, value in environment().items()])
