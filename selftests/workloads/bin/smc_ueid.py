#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Give SMC an enterprise ID, as "smcr ueid add" of smc-tools does: smc_ueid.py NAME

SMC uses a RoCEv2 device only with a peer that has the same one.
"""

import os
import socket
import struct
import sys

NETLINK_GENERIC, REQUEST, ACK, ERROR = 16, 1, 4, 2
CONTROLLER, GET_FAMILY, FAMILY_ID, FAMILY_NAME = 16, 3, 1, 2
ADD_UEID, ENTRY = 10, 1


def ask(family, command, attribute, text, flags=0):
    """Send a command with one string, and return the attributes of the answer."""
    value = text.encode() + b"\0"
    body = struct.pack("BBHHH", command, 1, 0, 4 + len(value), attribute) + value
    body += bytes(-len(body) % 4)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC) as channel:
        channel.send(struct.pack("IHHII", 16 + len(body), family, REQUEST | flags, 1, 0) + body)
        answer = channel.recv(1 << 16)
    kind, code = struct.unpack_from("4xH10xi", answer)
    if kind == ERROR and code:
        sys.exit(f"{text.strip()}: {os.strerror(-code)}")
    found, rest = {}, b"" if kind == ERROR else answer[20:]
    while rest:
        length, name = struct.unpack_from("HH", rest)
        found[name], rest = rest[4:length], rest[length + -length % 4 :]
    return found


(smc,) = struct.unpack("H", ask(CONTROLLER, GET_FAMILY, FAMILY_NAME, "SMC_GEN_NETLINK")[FAMILY_ID])
ask(smc, ADD_UEID, ENTRY, sys.argv[1].ljust(32), ACK)
