#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The layer keeps its stacks, its findings and its verdict whatever a process does.

ferrule-run: module="check=1" provider=ferrule
"""

import signal
import sys
from functools import partial

import ktap
from commands import Process
from settings import BUILD

from lib import layered

PROGRAM = BUILD / "check/bin/habits"
ROUNDS = 10
# The status and the errors that each habit must give.
OUTCOMES = {
    "exits_in_a_thread": (1, ["extra-ack"]),
    "ends_its_last_thread": (1, ["extra-ack"]),
    "exits_at_once": (1, ["extra-ack"]),
    "exits_quickly": (1, ["extra-ack"]),
    "is_killed": (-signal.SIGKILL, ["extra-ack"]),
    "executes": (0, ["extra-ack"]),
    "errs_on_a_small_stack": (1, ["extra-ack"]),
    "forks_beside_threads": (0, ["extra-ack"] * ROUNDS),
    "cancels_a_sleeper": (0, []),
    "spins_on_a_destroyed_cq": (1, ["used-after-destroy"]),
    "closes_its_files": (1, ["buffer-changed"]),
}
RELOADS = """
import _ctypes, ctypes, os
for mode in (os.RTLD_GLOBAL, os.RTLD_LOCAL):
    verbs = ctypes.CDLL("libibverbs.so.1", mode)
    verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
    verbs.ibv_open_device.restype = verbs.ibv_alloc_pd.restype = ctypes.c_void_p
    context = verbs.ibv_open_device(ctypes.c_void_p(verbs.ibv_get_device_list(None)[0]))
    pd = ctypes.c_void_p(verbs.ibv_alloc_pd(ctypes.c_void_p(context)))
    assert not verbs.ibv_dealloc_pd(pd)
    assert mode == os.RTLD_GLOBAL or verbs.ibv_dealloc_pd(pd)
    _ctypes.dlclose(verbs._handle)
"""


def ends(command, status, errors):
    process = Process(command, env=layered.fresh())
    output = process.wait(check=False)
    ktap.equal((process.status, layered.errors(), output), (status, errors, ""))


def each_call_counts_for_its_own_stack():
    ends([PROGRAM, "stacks"], 0, [])
    found = [each for each in layered.findings() if each["rule"] == "refused-call"]
    layered.name_frames(found)
    counts = []
    for finding in found:
        callers = [frame["function"] for frame in finding["stacks"]["called"]]
        own = callers[: callers.index("all_stacks")]
        counts.append((" ".join(filter(None, own)), finding["count"] / ROUNDS))
    expected = {
        "refused elastic bare": 16,
        "refused elastic padded": 16,
        "refused shared first": 1,
        "refused shared first handler": 1,
        "refused shared second": 2,
    }
    ktap.equal(sorted(counts), list(expected.items()))


def a_library_is_opened_closed_and_opened_again():
    ends([sys.executable, "-ISc", RELOADS], 1, ["used-after-destroy"])


def a_handler_exits_while_an_error_is_printed():
    with layered.trapping("kill -USR1 ${1%-*}; exit 1"):
        ends([PROGRAM, "exits_in_a_handler"], 1, ["extra-ack"])


def a_region_is_followed_to_its_new_memory():
    Process([PROGRAM, "moves_a_region"], env=layered.fresh()).wait()
    found = [each for each in layered.findings() if each["rule"] == "freed-in-use"]
    layered.name_frames(found)
    ktap.equal([each["stacks"]["called"][0]["function"] for each in found], ["discard"])


ktap.main(
    [each_call_counts_for_its_own_stack, a_library_is_opened_closed_and_opened_again]
    + [a_handler_exits_while_an_error_is_printed, a_region_is_followed_to_its_new_memory]
    + [(name, partial(ends, [PROGRAM, name], *outcome)) for name, outcome in OUTCOMES.items()]
)
