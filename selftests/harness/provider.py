# SPDX-License-Identifier: GPL-2.0
"""The provider of a guest's programs: rdma-core's stock rxe provider, or libferrule."""

import shlex
import sys
from pathlib import Path

from . import kernel, paths, steps

# The type of link that each provider opens.
LINK_TYPES = {"rxe": "ferrule", "ferrule": "ferrule_native"}

_SOURCE = paths.CHECKOUT / "tools/provider"
_OUT = paths.BUILD / "provider"


def rdma_core() -> Path:
    """The source of the root's rdma-core, fetched once."""
    source = paths.CACHE / f"rdma-core-{kernel.versions('libibverbs1').split()[1]}"
    with steps.locked(source):
        if not source.exists():
            command = [_SOURCE / "fetch-source.sh", source]
            steps.step("fetching rdma-core's source", command, Path(f"{source}.log"))
    return source


def build() -> None:
    """Build libferrule, and lay its files out as they are installed."""
    variables = [f"O={_OUT}", f"RDMA_CORE={rdma_core()}", f"DESTDIR={_OUT}/files"]
    command = ["make", "-s", "-C", _SOURCE, "CFLAGS=-O2 -g -Werror", *variables, "install"]
    with steps.locked(paths.BUILD / "make"):
        log = paths.LOGS / "build-provider.log"
        sys.stderr.write(steps.step("building libferrule", command, log))


def installation() -> str:
    """The command that installs what `build` made in a guest."""
    return f"[ -e /etc/libibverbs.d/ferrule.driver ] || cp -r {shlex.quote(str(_OUT))}/files/. /"
