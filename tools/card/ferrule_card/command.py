# SPDX-License-Identifier: GPL-2.0
"""Give a Ferrule link the limits and capabilities of a card, and say which it cannot match."""

import argparse
import sys
from pathlib import Path

from . import Error, choice, known
from .match import Match

_LINKS = Path("/proc/sys/net/ferrule")


def _say(message: str) -> None:
    print(f"ferrule-card: {message}", file=sys.stderr)


def _apply(link: str, card: Match) -> None:
    """Write every setting, so that nothing stays of an earlier card."""
    links = sorted(path.name for path in _LINKS.glob("*"))
    if link not in links:
        raise Error(f"{link!r} is not a Ferrule link; there is {', '.join(links) or 'none'}")
    for name, value in card.settings.items():
        try:
            (_LINKS / link / f"card_{name}").write_text(f"{value}\n")
        except PermissionError:
            raise Error("only root may change a link") from None
        except OSError as error:
            raise Error(
                f"setting card_{name} to {value}: {error.strerror}; the link may be half changed."
                " Is the module of the same version as this tool?"
            ) from None


def main() -> int:
    """ferrule-card."""
    parser = argparse.ArgumentParser(prog="ferrule-card", description=__doc__)
    parser.add_argument(
        "card", help=f"{', '.join(known.CARDS)}, none, or a file with the output of ibv_devinfo -v"
    )
    parser.add_argument("link", nargs="?", help="without one, print the module's parameters")
    parser.add_argument("--hca", metavar="NAME", help="which of the file's devices")
    arguments = parser.parse_args()
    try:
        name, card = choice.find(arguments.card, arguments.hca, "--hca ")
        if arguments.link is None:
            print(card.parameters)
        else:
            _apply(arguments.link, card)
    except Error as error:
        _say(str(error))
        return 1
    _say("Ferrule's own limits" if name == "none" else f"the limits of {name}")
    for line in card.differences():
        _say(line)
    if card.mtu:
        _say(f"for the card's MTU of {card.mtu}, set the interface's to {card.interface_mtu}")
    return 0
