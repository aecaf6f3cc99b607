# SPDX-License-Identifier: GPL-2.0
"""CARD=: a card's limits for every link of a guest.

The card is found on the host, where the user's file is. Only numbers go on into the root.
"""

import os
import sys

from . import paths, steps

sys.path.append(str(paths.CHECKOUT / "tools/card"))

from ferrule_card import Error, choice  # noqa: E402

_PARAMETERS, _MTU = "FERRULE_CARD_PARAMETERS", "FERRULE_CARD_MTU"


def choose(goal: str) -> None:
    """On the host: replace CARD= and HCA= in the environment with what they come to."""
    for name in (_PARAMETERS, _MTU):
        os.environ.pop(name, None)
    given, hca = os.environ.pop("FERRULE_CARD", ""), os.environ.pop("FERRULE_HCA", "")
    if not given:
        if hca:
            raise steps.Error("HCA= chooses among the devices of the file that CARD= names")
        return
    if goal not in ("run", "shell"):
        raise steps.Error("CARD= is for make run and make shell; TESTS=cards tests the cards")
    if (os.environ.get("FERRULE_DRIVER") or "ferrule") != "ferrule":
        raise steps.Error("CARD= sets Ferrule's limits, and does not go with another DRIVER")
    try:
        name, card = choice.find(given, hca, "HCA=")
    except Error as error:
        raise steps.Error(f"CARD: {error}") from None
    if card.parameters:
        steps.say(f"with the limits of {name}" + (f", and MTU {card.mtu}" if card.mtu else ""))
    for line in card.differences():
        steps.say(line)
    os.environ[_PARAMETERS] = card.parameters
    os.environ[_MTU] = str(card.interface_mtu or "")


def parameters() -> str:
    """In the root: the card's module parameters, to put before others."""
    return f"{text} " if (text := os.environ.get(_PARAMETERS)) else ""


def interface_mtu() -> int | None:
    """In the root: the MTU that the link's interface needs, if the card has one."""
    return int(text) if (text := os.environ.get(_MTU)) else None
