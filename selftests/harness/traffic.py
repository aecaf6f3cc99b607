# SPDX-License-Identifier: GPL-2.0
"""How many bytes went through RDMA, since many programs fall back on TCP without a word."""

from . import steps
from .testbed import Testbed

# Each byte counts where it arrives. rxe has the first of these too.
_COUNTERS = """
shopt -s nullglob
for file in /sys/class/infiniband/*/ports/1/hw_counters/{rcvd_bytes,local_bytes}; do
    if [ -e "$file" ]; then echo "$(<"$file")"; fi
done
"""


def report(bed: Testbed, least: int) -> bool:
    """Say what the links of all guests have carried, and whether that is enough."""
    outcomes = bed.each_must("reading the counters", _COUNTERS)
    total = sum(int(word) for outcome in outcomes for word in outcome.output.split())
    short = f", but MIN_BYTES={least} were required" if total < least else ""
    steps.say(f"{total} bytes went through RDMA{short}")
    return total >= least
