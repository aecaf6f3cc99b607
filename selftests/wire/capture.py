#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Captures of every opcode, judged by tshark, by scapy and by an ICRC checker built on zlib.

With segmentation offload on, a capture on veth shows whole GSO batches, which the checker cuts as a
card would. With it off, the kernel cuts them, and with gso=0 there are none.
"""

import contextlib
import os
import socket
import struct
import tempfile
import zlib
from dataclasses import dataclass

from scapy.contrib.roce import BTH
from scapy.layers.l2 import Ether

import driver
import ktap
import links
from commands import run
from settings import BUILD, LONG

HOP_LIMIT, TRAFFIC_CLASS, FLOW_LABEL = 33, 0xB8, 0x12345
ADDRESSES = [("198.51.100.1", "198.51.100.2"), ("2001:db8::1", "2001:db8::2")]
# Neighbour discovery needs a link-local address, and the automatic one takes seconds.
LINK_LOCAL = ("fe80::1", "fe80::2")
OPCODES = {*range(0x15), 0x16, 0x17, 0x1C, 0x1D, *range(0x20, 0x2C), 0x64, 0x65}

ETHERNET, UDP = 14, 8
ETH_P_ALL, SOL_PACKET, PACKET_VNET_HDR, SO_RCVBUFFORCE = 3, 263, 15, 33
VNET_HEADER = struct.Struct("=BBHHHH")


@dataclass
class Packet:
    ethernet: bytes
    ip: bytes
    udp: bytes
    payload: bytes

    @property
    def ipv4(self):
        return self.ip[0] >> 4 == 4

    def cut(self, size):
        """The packets that a GSO batch becomes: only lengths and the IPv4 ID differ."""
        for index, start in enumerate(range(0, len(self.payload), size)):
            payload = self.payload[start : start + size]
            length = UDP + len(payload)
            ip, udp = bytearray(self.ip), bytearray(self.udp)
            udp[4:6] = length.to_bytes(2)
            if self.ipv4:
                ip[2:6] = struct.pack("!HH", len(ip) + length, int.from_bytes(ip[4:6]) + index)
            else:
                ip[4:6] = length.to_bytes(2)
            yield Packet(self.ethernet, bytes(ip), bytes(udp), payload)

    def icrc(self):
        """Annex A17 of the InfiniBand specification: variant fields count as ones."""
        ip, udp, rest = bytearray(self.ip), bytearray(self.udp), bytearray(self.payload[:-4])
        for position in (1, 8, 10, 11) if self.ipv4 else (1, 2, 3, 7):
            ip[position] = 0xFF
        if not self.ipv4:
            ip[0] |= 0x0F
        udp[6] = udp[7] = rest[4] = 0xFF
        return zlib.crc32(b"\xff" * 8 + ip + udp + rest).to_bytes(4, "little")

    def check(self):
        ktap.equal(self.payload[-4:], self.icrc(), f"the ICRC of opcode {self.payload[0]:#x}")
        if self.ipv4:
            ktap.equal((self.ip[8], self.ip[1]), (HOP_LIMIT, TRAFFIC_CLASS), "TTL and TOS")
        else:
            first_word = 6 << 28 | TRAFFIC_CLASS << 20 | FLOW_LABEL
            ktap.equal((self.ip[7], int.from_bytes(self.ip[:4])), (HOP_LIMIT, first_word), "IPv6")
        ktap.equal(int.from_bytes(self.udp[:2]), 0xE341, "the source port of this flow label")


def open_tap(end):
    """A packet socket on a network device, which also reports each batch's segment size."""
    with open("/proc/self/ns/net") as home, open(f"/run/netns/{end.ns}") as there:
        os.setns(there, os.CLONE_NEWNET)
        try:
            tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            tap.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
            tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
            tap.bind((end.netdev, ETH_P_ALL))
        finally:
            os.setns(home, os.CLONE_NEWNET)
    tap.setblocking(False)
    return tap


def drain(tap):
    """Yield each RoCEv2 frame as a packet and its segment size, which is 0 unless it is a batch."""
    with contextlib.suppress(BlockingIOError):
        while data := tap.recv(1 << 17):
            size, frame = VNET_HEADER.unpack_from(data)[3], data[VNET_HEADER.size :]
            udp = ETHERNET + {b"\x08\x00": 20, b"\x86\xdd": 40}.get(frame[12:ETHERNET], 1 << 17)
            if frame[udp + 2 : udp + 4] == (4791).to_bytes(2):
                parts = frame[:ETHERNET], frame[ETHERNET:udp], frame[udp:][:UDP], frame[udp + UDP :]
                yield Packet(*parts), size


def capture(*, offload, setting=None):
    """Check every packet of every operation. Return them, and how many frames were batches."""
    packets, batches = [], 0
    with links.connected() as ends:
        for end, address, local in zip(ends, ADDRESSES[1], LINK_LOCAL, strict=True):
            run(f"ip address add {address}/64 dev {end.netdev} nodad", ns=end.ns)
            run(f"ip address add {local}/64 dev {end.netdev} nodad", ns=end.ns)
            # The RDMA core puts the route's hop limit into the GRH.
            limits = f"net.ipv4.ip_default_ttl net.ipv6.conf.{end.netdev}.hop_limit".split()
            run(["sysctl", "-w", *(f"{name}={HOP_LIMIT}" for name in limits)], ns=end.ns)
            if setting:
                run(["sysctl", "-w", f"net.ferrule.{end.device}.{setting}"])
            if not offload:
                run(f"ethtool -K {end.netdev} tx off tx-udp-segmentation off", ns=end.ns)
        with open_tap(ends[1]) as tap:
            for addresses in ADDRESSES:
                run([BUILD / "wire/bin/exercise", *addresses, TRAFFIC_CLASS, FLOW_LABEL])
            for frame, size in drain(tap):
                packets += frame.cut(size) if size else [frame]
                batches += bool(size)
    for packet in packets:
        packet.check()
    for ipv4 in (True, False):
        ktap.equal({p.payload[0] for p in packets if p.ipv4 == ipv4}, OPCODES, "the opcodes seen")
    return packets, batches


def ipv4_ids(packets):
    return {int.from_bytes(packet.ip[4:6]) for packet in packets if packet.ipv4}


def decode(packets):
    """Return what tshark makes of each packet: its opcode, and any complaint."""
    with tempfile.NamedTemporaryFile(suffix=".pcap") as file:
        file.write(struct.pack("=IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 1 << 16, 1))
        for packet in packets:
            frame = packet.ethernet + packet.ip + packet.udp + packet.payload
            file.write(struct.pack("=IIII", 0, 0, len(frame), len(frame)) + frame)
        file.flush()
        # Payloads are random, so nothing is to be guessed about protocols inside them.
        output = run(
            f"tshark -n -r {file.name} -o ip.check_checksum:TRUE -o udp.check_checksum:TRUE "
            "-o udp.ignore_ipv6_zero_checksum:TRUE "
            "--disable-all-protocols --enable-protocol frame,eth,ethertype,ip,ipv6,udp,infiniband "
            "-T fields -e infiniband.bth.opcode -e _ws.expert.message -e _ws.malformed"
        )
    return [line.split("\t") for line in output.splitlines() if "\t" in line]


def judge_by_scapy(packets):
    """Have scapy sum every packet again, or in the short form one of each kind."""
    kinds = {(p.ipv4, p.payload[0], p.ipv4 and any(p.ip[4:6])): p for p in packets}
    for packet in packets if LONG else kinds.values():
        bth = Ether(packet.ethernet + packet.ip + packet.udp + packet.payload)[BTH]
        ktap.equal(packet.payload[-4:], bth.compute_icrc(b""), f"the ICRC of {bth.summary()}")


def checksums(packets):
    return {int.from_bytes(packet.udp[6:8]) for packet in packets}


def whole_batches():
    _, batches = capture(offload=True)
    ktap.check(batches, "there was no batch")


def batches_cut_by_the_kernel_and_judged_by_tshark_and_scapy():
    packets, batches = capture(offload=False)
    ktap.equal(batches, 0, "batches on the wire")
    ktap.check(len(ipv4_ids(packets)) > 4, "no packet came from a batch")
    for packet, fields in zip(packets, decode(packets), strict=True):
        complaints = [text for text in fields[1:] if text]
        ktap.equal((fields[0], complaints), (str(packet.payload[0]), []), "tshark's verdict")
    judge_by_scapy(packets)


def without_batches():
    with driver.reloaded("gso=0"):
        packets, batches = capture(offload=True)
    ktap.equal((batches, ipv4_ids(packets)), (0, {0}), "batches and IPv4 IDs")


def without_udp_checksums():
    packets, _ = capture(offload=False, setting="udp_checksum=0")
    ktap.equal(checksums(packets), {0}, "the UDP checksums")


ktap.main(
    [
        whole_batches,
        batches_cut_by_the_kernel_and_judged_by_tshark_and_scapy,
        without_batches,
        without_udp_checksums,
    ]
)
