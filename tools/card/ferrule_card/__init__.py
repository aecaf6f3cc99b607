# SPDX-License-Identifier: GPL-2.0
"""From a card's name, or its `ibv_devinfo -v`, to the card_* settings of a link.

`listing` reads the text, `known` has the figures that come from elsewhere, `match` turns figures
into settings, `choice` finds the card that a user means, and `command` is ferrule-card.
"""


class Error(Exception):
    """A failure that its message explains in full."""
