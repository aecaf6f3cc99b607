# SPDX-License-Identifier: GPL-2.0
"""Sets up a Debian root, builds in it, and boots it as a guest.

command, host and what they import run under the host's Python (3.10 or
later), agent runs in the guest, and the rest runs inside the root.
"""
