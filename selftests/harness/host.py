# SPDX-License-Identifier: GPL-2.0
"""The host's part of every command: make the root, then continue inside it."""

import json
import os
from pathlib import Path
from typing import NoReturn

from . import architecture, card, kernels, packages, paths, root, sandbox, steps, variables

BUNDLE_VERSION = 1


def _bundled_root(goal: str) -> Path:
    manifest = json.loads(paths.MANIFEST.read_text())
    if manifest["version"] != BUNDLE_VERSION:
        raise steps.Error(f"{paths.MANIFEST} is not of version {BUNDLE_VERSION}")
    if manifest["architecture"] != architecture.host().name:
        raise steps.Error(f"this bundle is for {manifest['architecture']} machines")
    if goal not in ("run", "shell", "tool"):
        raise steps.Error(f"'{goal}' needs a clone of Ferrule, and this is a bundle")
    return paths.CHECKOUT / "root"


def start(goal: str) -> NoReturn:
    """Hand a goal of harness.cli to it, inside the root."""
    variables.settle()
    sandbox.check_host()
    card.choose(goal)
    kernels.settle()
    system = _bundled_root(goal) if paths.BUNDLED else root.ensure()
    packages.need("run", system=system)
    command = sandbox.command(system, ["python3", "-B", "-m", "harness.cli", goal])
    os.execvp(command[0], command)
