# SPDX-License-Identifier: GPL-2.0
"""The way in for make and for .ci/run: the argument is a target."""

import sys

from . import host, steps

steps.exit_with(lambda: host.start(sys.argv[1]))
