#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Requests that scapy's RoCE layer builds, and answers that it parses and checks."""

import contextlib
import functools
import os
import socket
import struct

from scapy.contrib.roce import AETH, BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

import counters
import ktap
import links
from commands import TIMEOUT, Process, run
from settings import BUILD

LEFT = links.End("left0", "left", "198.51.100.1", "left")
RIGHT = links.End("", "right", "198.51.100.2", "right")
ADDRESSES = {4: (LEFT.address, RIGHT.address), 6: ("2001:db8::1", "2001:db8::2")}
MACS = ("02:00:00:00:00:01", "02:00:00:00:00:02")
PEER_QPN, PAGE, MTU, ETH_P_ALL = 0x123456, 4096, 1024, 3
DATA = bytes(range(251)) * 5


@contextlib.contextmanager
def cable():
    """A link whose veth peer has addresses and no RDMA device. Yields a packet socket there."""
    with links.namespace("left"), links.namespace("right"), links.veth(LEFT, RIGHT):
        for end, mac, address in zip((LEFT, RIGHT), MACS, ADDRESSES[6], strict=True):
            run(f"ip link set {end.netdev} address {mac}", ns=end.ns)
            run(f"ip address add {address}/64 dev {end.netdev} nodad", ns=end.ns)
        for _, address in ADDRESSES.values():
            run(f"ip neighbour add {address} lladdr {MACS[1]} dev left", ns="left")
        with open("/proc/self/ns/net") as home, open("/run/netns/right") as there:
            os.setns(there, os.CLONE_NEWNET)
            try:
                tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
                tap.bind(("right", ETH_P_ALL))
            finally:
                os.setns(home, os.CLONE_NEWNET)
        tap.settimeout(TIMEOUT)
        with tap, links.link(LEFT.device, LEFT.netdev, ns=LEFT.ns):
            yield tap


class Peer:
    """The requester of an RC connection."""

    def __init__(self, tap, version, qpn, psn):
        self.tap, self.qpn, self.psn = tap, qpn, psn
        dst, src = ADDRESSES[version]
        ip = IP(src=src, dst=dst, flags="DF", id=77) if version == 4 else IPv6(src=src, dst=dst)
        self.headers = Ether(dst=MACS[0], src=MACS[1]) / ip / UDP(sport=0xC123, chksum=0)

    def send(self, opcode, headers=b"", payload=b"", *, ackreq=1, icrc=None):
        pad = -len(payload) % 4
        bth = BTH(opcode=f"RC_{opcode}", dqpn=self.qpn, psn=self.psn, padcount=pad, ackreq=ackreq)
        bth.icrc = icrc
        self.tap.send(bytes(self.headers / bth / (headers + payload + bytes(pad))))
        if icrc is None:
            self.psn = (self.psn + 1) % (1 << 24)

    def expect(self, opcode):
        """Check the answer to the latest request, and return what follows its AETH."""
        while BTH not in (frame := Ether(self.tap.recv(1 << 16))) or frame.src != MACS[0]:
            pass
        bth = frame[BTH]
        ktap.equal(bth.sprintf("%opcode%"), f"RC_{opcode}", "the opcode")
        ktap.equal((bth.dqpn, bth.psn), (PEER_QPN, (self.psn - 1) % (1 << 24)), "the QP and PSN")
        ktap.equal(bth.icrc.to_bytes(4), bth.compute_icrc(b""), "the ICRC")
        rest = bytes(bth.payload)
        ktap.equal(AETH(rest[:4]).syndrome >> 5, 0, "the kind of acknowledgement")
        return rest[4 : len(rest) - bth.padcount]


def converse(version):
    command = [BUILD / "wire/bin/target", *ADDRESSES[version], PEER_QPN]
    with cable() as tap, Process(command) as target:
        target.wait_until(lambda: target.output.endswith("\n"), "its QP")
        qpn, psn, address, key = map(int, target.output.split())
        peer = Peer(tap, version, qpn, psn)

        def reth(offset, length):
            return struct.pack("!QII", address + offset, key, length)

        def read(offset, length):
            peer.send("RDMA_READ_REQUEST", reth(offset, length))
            return peer.expect("RDMA_READ_RESPONSE_ONLY")

        def atomic(opcode, operand, compare):
            peer.send(opcode, struct.pack("!QIQQ", address + 2048, key, operand, compare))
            return int.from_bytes(peer.expect("ATOMIC_ACKNOWLEDGE"))

        peer.send("RDMA_WRITE_ONLY", reth(0, 4), b"evil", icrc=1)
        ktap.equal(read(0, 4), bytes(4), "memory after a WRITE with a wrong ICRC")

        peer.send("RDMA_WRITE_FIRST", reth(1, len(DATA)), DATA[:MTU], ackreq=0)
        peer.send("RDMA_WRITE_LAST", payload=DATA[MTU:])
        peer.expect("ACKNOWLEDGE")
        ktap.equal(read(1, 999) + read(1000, len(DATA) - 999), DATA, "what was written")

        peer.send("SEND_ONLY", payload=DATA[:101])
        peer.expect("ACKNOWLEDGE")
        ktap.equal(read(PAGE, 104), DATA[:101] + bytes(3), "what was received")

        seen = [atomic("FETCH_ADD", 5, 0), atomic("COMPARE_SWAP", 9, 5), atomic("FETCH_ADD", 0, 0)]
        ktap.equal(seen, [0, 5, 9], "the atomics' results")
        counts = counters.read(LEFT.device)
        ktap.equal((counts["icrc_errors"], counts["malformed_pkts"]), (1, 0), "bad packets")


ktap.main((f"IPv{version}", functools.partial(converse, version)) for version in ADDRESSES)
