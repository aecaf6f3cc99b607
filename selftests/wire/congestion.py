#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Across slow and lossy networks no queue pair fails, and few packets are sent twice.

ferrule-run: timeout=600
"""

from dataclasses import replace
from functools import partial

import ktap
import routed
from commands import run
from routed import Load
from settings import DEBUG_KERNEL

# An emulated debug kernel carries 1,000 to 2,000 packets a second. That fills none of these paths,
# and is less than the 5,000 retries a second of 1,000 queue pairs that have timed out. So there the
# rates are halved, and the times doubled, this many times.
SLOWDOWN = 3 if DEBUG_KERNEL else 0


def rate(mbits):
    return f"rate {mbits * 1000 >> SLOWDOWN}kbit"


def slowed(load):
    return replace(load, seconds=load.seconds * 2**SLOWDOWN, timeout=load.timeout + SLOWDOWN)


def check(outcome, most):
    ktap.equal((outcome.failed, outcome.unfinished), (0, 0), "queue pairs failed and stuck")
    sent, needed = outcome.packets_sent, outcome.packets_needed
    ktap.check(needed > 0 and sent <= most * needed, f"{sent} packets were sent for {needed}")


def through(netem, load, most):
    with routed.network() as net:
        net.shape(netem)
        check(net.carry(slowed(load)), most)


def own_queue(operation):
    with routed.network() as net:
        end = net.responder if operation == "read" else net.requester
        run(f"tc -n {end.ns} qdisc add dev {end.netdev} root netem {rate(50)} limit 26")
        check(net.carry(slowed(Load(operation, size=8 << 20, depth=1, seconds=1))), 1.2)


def crowd():
    with routed.network() as net:
        net.receive_on(1)
        outcome = net.carry(slowed(Load(qps=1000, depth=1, seconds=1)), cpu=0)
        ktap.equal((outcome.failed, outcome.unfinished), (0, 0), "queue pairs failed and stuck")


def cases():
    slow = f"{rate(20)} limit 200"
    for verb in ("write", "read"):
        incast = Load(verb, qps=32, depth=2, seconds=3)
        yield f"32 QPs {verb} on a slow path", partial(through, slow, incast, 1.2)
        bulk = Load(verb, size=256 << 10, seconds=1)
        for loss, most in ((1, 1.1), (5, 1.4)):
            yield f"{verb} with {loss}% loss", partial(through, f"loss {loss}%", bulk, most)
        yield f"{verb} behind the host's own short queue", partial(own_queue, verb)
    yield "1,000 QPs whose receiver is on another CPU", crowd


ktap.main(list(cases()))
