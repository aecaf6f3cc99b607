#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The stock pingpong programs, checking their data, across two network namespaces."""

import functools

import counters
import ktap
import links

ROUNDS = 20


def pingpong(peer):
    with links.connected("ferrule", peer) as (ours, theirs):
        for end in (ours, theirs):
            links.wait_gid(end.device, end.address)
        runs = [("ibv_rc_pingpong -s 70001", ours, theirs)]
        if peer == "rxe":
            runs += [
                ("ibv_rc_pingpong -s 70001 -e", theirs, ours),
                ("ibv_uc_pingpong -s 9001", ours, theirs),
                ("ibv_ud_pingpong -s 1001", theirs, ours),
            ]
        for program, server, client in runs:
            before = counters.read(ours.device)
            output = links.client_server(f"{program} -c -n {ROUNDS}", server, client)
            ktap.contains(output, f"{ROUNDS} iters")
            moved = counters.since(before, ours.device)
            ktap.check(min(moved["sent_pkts"], moved["rcvd_pkts"]) >= ROUNDS, f"{program}: {moved}")
            ktap.equal(moved["icrc_errors"] + moved["malformed_pkts"], 0, "bad packets")


ktap.main((f"with {peer}", functools.partial(pingpong, peer)) for peer in ("rxe", "ferrule"))
