# SPDX-License-Identifier: GPL-2.0
"""Debian packages that only some tests need, downloaded into the cache once."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path

from . import paths, root, steps


def fetch(name: str, choose: Callable[[list[str]], list[str]], suite: str = root.SUITE) -> Path:
    """A directory of .deb files. `choose` picks them from the suite's kernel packages."""
    directory = paths.CACHE / f"download-{name}"
    with steps.locked(directory):
        if directory.exists():
            return directory
        partial = Path(f"{directory}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        (partial / "lists/partial").mkdir(parents=True)
        # Lists of its own keep another suite's packages out of the root.
        mirror = re.findall(r"^deb .*?(\S+:/\S+)", Path("/etc/apt/sources.list").read_text(), re.M)
        (partial / "sources.list").write_text(f"deb {mirror[0]} {suite} main\n")
        options = [
            f"-oDir::Etc::SourceList={partial}/sources.list",
            f"-oDir::State::Lists={partial}/lists",
            f"-oDir::Cache={partial}/lists",
            "-oDir::Etc::SourceParts=/dev/null",
            "-oAPT::Sandbox::User=root",
        ]
        log = Path(f"{directory}.log")
        steps.step(f"reading {suite}", ["apt-get", *options, "update", "--error-on=any"], log)
        offered = steps.output("apt-cache", *options, "pkgnames", "linux-").split()
        wanted = choose(offered)
        if not wanted or not set(wanted) <= set(offered):
            raise steps.Error(f"Debian {suite} no longer carries {name}")
        steps.say(f"downloading {' '.join(wanted)}")
        steps.step("downloading", ["apt-get", *options, "download", *wanted], log, cwd=partial)
        shutil.rmtree(partial / "lists")
        partial.rename(directory)
    return directory
