.. SPDX-License-Identifier: GPL-2.0
.. Written by make bench-native. Do not edit.

Host: AMD EPYC, 2 CPUs.

==================================  ============
Measure                             Time (ns)
==================================  ============
Protocol, a packet of a long WRITE  130 ±11%
Protocol, a packet of a long READ   126 ±2%
Protocol, a packet of a long SEND   140 ±7%
Protocol, 8 B WRITE, as packets     335 ±4%
Protocol, 8 B READ, as packets      402 ±4%
Protocol, 8 B SEND, as packets      348 ±5%
Protocol, 8 B WRITE, one device     149 ±0%
Check of a key's grant              2.2 ±0%
CRC of the headers, by table        23.0 ±0%
4 KiB: memcpy                       144 ±4%
4 KiB: carry-less CRC               179 ±0%
4 KiB: the driver's CRC by shifts   745 ±0%
4 KiB: memcpy, then carry-less CRC  316 ±1%
==================================  ============

**Estimate**, not a measurement: one core that runs both ends of a long WRITE moves at
most 4.7 GiB/s. Each 4 KiB costs the protocol once, and a copy and its CRCs twice.
