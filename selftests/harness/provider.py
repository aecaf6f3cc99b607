# SPDX-License-Identifier: GPL-2.0
"""The provider of a guest's programs: rdma-core's stock rxe provider, or libferrule."""

import shlex
import sys
from pathlib import Path

from . import foreign, packages, paths, steps
from .architecture import Architecture

# The type of link that each provider opens.
LINK_TYPES = {"rxe": "ferrule", "ferrule": "ferrule_native"}

_SOURCE = paths.CHECKOUT / "tools/provider"


def _out(processor: Architecture) -> Path:
    return paths.BUILD / (f"provider-{processor.name}" if processor.foreign else "provider")


def rdma_core() -> Path:
    """The source of the root's rdma-core, fetched once."""
    source = paths.CACHE / f"rdma-core-{packages.versions('libibverbs1').split()[1]}"
    with steps.locked(source):
        if not source.exists():
            command = [_SOURCE / "fetch-source.sh", source]
            steps.step("fetching rdma-core's source", command, Path(f"{source}.log"))
    return source


def build(processor: Architecture) -> Path:
    """Build libferrule, and return a directory with its files as they are installed."""
    packages.need("module")
    out = _out(processor)
    variables = [f"O={out}", f"RDMA_CORE={rdma_core()}", f"DESTDIR={out}/files"]
    variables += ["CFLAGS=-O2 -g -Werror", *foreign.compiler(processor)]
    with steps.locked(paths.BUILD / "make"):
        command = ["make", "-s", "-C", _SOURCE, *variables, "install"]
        log = paths.LOGS / "build-provider.log"
        sys.stderr.write(steps.step("building libferrule", command, log))
    return out / "files"


def installation(processor: Architecture) -> str:
    """The command that installs what `build` made in a guest."""
    files = shlex.quote(str(_out(processor) / "files"))
    return f"[ -e /etc/libibverbs.d/ferrule.driver ] || cp -r {files}/. /"
