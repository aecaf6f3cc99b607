#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""What kernel users may post, and how their chains are queued: kmod/requests.c and chains.c.

ferrule-run:
ferrule-run: module="local_copy=0"
"""

import kmod_suites
import ktap

ktap.main(kmod_suites.cases("ferrule_test_verbs", ["kverbs_requests", "kverbs_chains"]))
