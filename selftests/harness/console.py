# SPDX-License-Identifier: GPL-2.0
"""Watching a guest's kernel console for anything that should fail a run."""

import re

# "Call Trace" is absent on purpose: injected faults print one.
# A protection fault with "ip:" after it is a program's crash, not the kernel's.
_REPORT = re.compile(
    r"WARNING:|BUG:|kernel BUG at|Oops|general protection fault(?! ip:)|Kernel panic|UBSAN:"
    r"|rust_kernel: panicked|INFO: task .* blocked|INFO: rcu_\w+ (self-)?detected"
    r"|INFO: trying to register non-static key|DMA-API: .*(exceeded|disabling)"
    r"|unregister_netdevice: waiting|ref_tracker:|list_(add|del) corruption"
    r"|kmemleak: .*(disabled|Cannot insert|Cannot allocate a kmemleak_object)"
)
_CONTEXT_LINES = 3
_REPORT_LINES = 120


def first_report(log: str) -> str | None:
    """The first warning, oops or sanitizer report in a log, with the lines around it."""
    lines = log.splitlines()
    for number, line in enumerate(lines):
        if _REPORT.search(line):
            return "\n".join(lines[max(number - _CONTEXT_LINES, 0) : number + _REPORT_LINES])
    return None
