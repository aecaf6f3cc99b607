# SPDX-License-Identifier: GPL-2.0
"""CHECK=1: fetching the findings of the checking mode from the guests, and saving them."""

import json
import re
import shlex
import sys
from collections.abc import Sequence

from . import paths, steps
from .testbed import Testbed

SAVED = paths.BUILD / "findings.json"
VERSION = 1

Finding = dict[str, str | int | list[str] | None]

_FETCH_SECONDS = 300
_FETCH = f"""
cd /sys/kernel/debug/ferrule || exit
for file in */findings; do
    echo "link: ${{file%/*}}"
    {shlex.quote(str(paths.CHECKOUT / "tools/findings/symbolize.py"))} "./$file" || exit
done
"""
_ITEM = re.compile(
    r"link: (?P<link>.*)\n"
    r"|dropped: (?P<dropped>\d+)\n"
    r'|(?P<rule>[a-z-]+): process "(?P<process>(?:\\.|[^"\\])*)", pid (?P<pid>\d+), QP (?P<qp>\d+)'
    r"(?:, wr_id (?P<wr_id>\w+))?"
    r"(?:, (?P<length>\d+) bytes at (?P<address>\w+), key (?P<key>\w+))?"
    r", count (?P<count>\d+)\n"
    r"    what: (?P<what>.*)\n    card: (?P<card>.*)\n    mend: (?P<mend>.*)\n"
    r"(?P<posted>(?:    posted: .*\n)*)(?P<registered>(?:    registered: .*\n)*)"
)
_NUMBERS = ("pid", "qp", "length", "count")
_STACKS = ("posted", "registered")


def parse(listings: Sequence[str]) -> tuple[list[Finding], int]:
    """The findings in each guest's listing, and how many more the driver had no room for."""
    found: list[Finding] = []
    dropped = 0
    for node, listing in enumerate(listings):
        if rest := _ITEM.sub("", listing):
            raise steps.Error(f"cannot understand these findings:\n{rest}")
        link = ""
        for match in _ITEM.finditer(listing):
            fields = match.groupdict()
            link = fields.pop("link") or link
            dropped += int(fields.pop("dropped") or 0)
            if fields["rule"]:
                numbers = {name: int(fields[name]) for name in _NUMBERS if fields[name]}
                stacks = {name: re.findall(r": (.*)", fields[name]) for name in _STACKS}
                found.append({"node": node, "link": link, **fields, **numbers, **stacks})
    return found, dropped


def collect(bed: Testbed, seed: int) -> bool:
    """Print and save the findings of every link, and say whether there were any."""
    outcomes = bed.run(_FETCH, _FETCH_SECONDS)
    for outcome in outcomes:
        if outcome.trouble or outcome.status:
            raise steps.Error(f"no findings can be read: {outcome.trouble or outcome.output}")
    found, dropped = parse([outcome.output for outcome in outcomes])
    report = {"version": VERSION, "seed": seed, "dropped": dropped, "findings": found}
    SAVED.write_text(json.dumps(report, indent=2) + "\n")
    if found:
        sys.stderr.writelines(outcome.output for outcome in outcomes)
    steps.say(f"findings with SEED={seed}: {len(found) or 'none'}; see {SAVED}")
    return bool(found)
