# SPDX-License-Identifier: GPL-2.0
"""PACKAGES= and SETUP=: the user's additions to the root, as cached layers on top of it."""

import contextlib
import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import overlay, packages, paths, sandbox, steps, variables


@dataclass(frozen=True)
class Extras:
    """Packages, then a bash script that runs in `directory` with the variables of `environment`."""

    packages: tuple[str, ...] = ()
    setup: str = ""
    environment: tuple[tuple[str, str], ...] = ()
    directory: Path = paths.CHECKOUT

    def __bool__(self) -> bool:
        return bool(self.packages or self.setup)

    def program(self, *words: str) -> list[str]:
        """A command that runs a program in the directory, with the variables."""
        given = [f"{name}={value}" for name, value in self.environment]
        return ["env", "-C", str(self.directory), *given, *words]


def asked() -> Extras:
    """What the variables say."""
    names = variables.names("PACKAGES")
    for name in names:
        if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]+(=[\w.+:~-]+)?", name):
            raise steps.Error(f"PACKAGES: {name!r} is not the name of a Debian package")
    if names and paths.BUNDLED:
        raise steps.Error("a bundle downloads nothing: give PACKAGES= when making it")
    environment = tuple(sorted(variables.environment().items()))
    directory = Path(variables.get("DIRECTORY", str(paths.CHECKOUT)))
    return Extras(tuple(sorted(set(names))), variables.get("SETUP"), environment, directory)


def _named_files(extras: Extras) -> Iterator[str]:
    """A digest of each file that the script names, so that editing one runs it again."""
    lexer = shlex.shlex(extras.setup, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    # bash understands more than shlex does.
    with contextlib.suppress(ValueError):
        for word in lexer:
            if os.path.isfile(path := extras.directory / word):
                with path.open("rb") as file:
                    yield hashlib.file_digest(file, "sha256").hexdigest()


def _setup_key(extras: Extras) -> str:
    return steps.digest(repr(extras), *_named_files(extras))


def run_setup(extras: Extras, system: Path) -> None:
    """Run the script in a root, outside any guest."""
    program = extras.program("/bin/bash", "-ec", extras.setup)
    steps.step("running SETUP", sandbox.command(system, program), paths.LOGS / "setup.log")


def _layers(extras: Extras) -> list[Path]:
    layers = [paths.GUEST_ROOT]
    # A layer has its own copy of dpkg's records, which must be those of the root below.
    key = steps.digest(packages.versions(), *extras.packages)
    if extras.packages:
        layer = paths.CACHE / f"layer-{key}"
        with steps.locked(layer):
            if not layer.exists():
                steps.say(f"installing, once: {' '.join(extras.packages)}")
                with overlay.mounted(layers, keep=layer) as system:
                    packages.install(system, extras.packages)
        layers.insert(0, layer)
    if extras.setup:
        layer = paths.CACHE / f"layer-{key}-{_setup_key(extras)}"
        with steps.locked(layer):
            if not layer.exists():
                steps.say("running SETUP, once")
                with overlay.mounted(layers, keep=layer) as system:
                    run_setup(extras, system)
                # The script may have made a file that it names, as "cc -o app" does.
                fresh, layer = layer, paths.CACHE / f"layer-{key}-{_setup_key(extras)}"
                if not layer.exists():
                    fresh.rename(layer)
                elif fresh != layer:
                    shutil.rmtree(fresh)
        layers.insert(0, layer)
    return layers


@contextlib.contextmanager
def applied(extras: Extras) -> Iterator[Path]:
    """The root with the additions, for the length of a block."""
    if not extras:
        yield paths.GUEST_ROOT
        return
    with overlay.mounted(_layers(extras)) as system:
        yield system
