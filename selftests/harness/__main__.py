# SPDX-License-Identifier: GPL-2.0
"""The host's part of every command: make the root, then continue inside it."""

import os
import sys

from . import card, root, sandbox, steps


def main() -> int:
    """Hand the command line to harness.cli inside the root."""
    sandbox.check_host()
    card.choose(sys.argv[1])
    command = sandbox.command(root.ensure(), ["python3", "-B", "-m", "harness.cli", *sys.argv[1:]])
    os.execvp(command[0], command)


steps.exit_with(main)
