# SPDX-License-Identifier: GPL-2.0
"""One script of the user's in freshly booted guests, and the verdict on it."""

import dataclasses
import random
from dataclasses import dataclass

from . import card, cluster, extras, findings, steps, testbed, traffic, variables
from .streams import Streams
from .testbed import Job, Setup

_SEEDS = range(2**32)


@dataclass(frozen=True)
class Verdict:
    """What fails a run besides its script: findings, given a seed, and too little traffic."""

    seed: int | None = None
    # None for not even a report.
    least_bytes: int | None = None


def check_seed() -> int | None:
    """The seed of the checking mode, or None without CHECK=1."""
    if variables.choice("CHECK", ("0", "1")) == "0":
        return None
    if variables.get("DRIVER", "ferrule") != "ferrule":
        raise steps.Error("CHECK=1 is a mode of Ferrule, and does not go with another DRIVER")
    seed = variables.number("SEED", random.choice(_SEEDS), _SEEDS)
    findings.SAVED.unlink(missing_ok=True)
    steps.say(f"checking with SEED={seed}")
    return seed


def chosen_nodes(guests: int) -> list[int]:
    """The nodes that ON= names, or else all."""
    every = [str(node) for node in range(guests)]
    chosen = [name.removeprefix("ferrule") for name in variables.names("ON")] or every
    if not set(chosen) <= set(every):
        raise steps.Error(f"ON={variables.get('ON')} is not among the nodes: {', '.join(every)}")
    return sorted(set(map(int, chosen)))


def _streams(setup: Setup) -> dict[int, Streams]:
    nodes = chosen_nodes(setup.machine.guests)
    labelled = setup.machine.nodes > 1 and len(nodes) > 1
    return {
        node: Streams(
            f"[{cluster.name(node)}] " if labelled else "",
            stdin=node == nodes[0] and variables.get("STDIN") == "1",
        )
        for node in nodes
    }


def run(setup: Setup, name: str, script: str, timeout: int, verdict: Verdict) -> int:
    """Boot, load the driver, run a script with its output shown, and return the status."""
    asked, seed = extras.asked(), verdict.seed
    checking = "" if seed is None else f"check=1 check_seed={seed} "
    setup = dataclasses.replace(setup, extras=asked)
    job = Job(_streams(setup), dict(asked.environment), asked.directory)
    with testbed.booted(setup, name) as bed:
        if mtu := card.interface_mtu():
            bed.must("setting the card's MTU", f"ip link set $FERRULE_NETDEV mtu {mtu}")
        bed.load(checking + card.parameters() + variables.get("MODULE"))
        outcomes = bed.run(script, timeout, job)
        try:
            # They may well explain a time-out.
            failed = seed is not None and findings.collect(bed, seed)
        finally:
            for outcome in outcomes:
                if outcome.trouble:
                    raise steps.Error(outcome.trouble)
        if verdict.least_bytes is not None:
            failed |= not traffic.report(bed, verdict.least_bytes)
        bed.finish()
    return max(outcome.status or 0 for outcome in outcomes) or int(failed)
