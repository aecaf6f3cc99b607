.. SPDX-License-Identifier: GPL-2.0
.. Written by make bench-native. Do not edit.

Host: AMD EPYC, 2 CPUs.

==================================  ============
Measure                             Time (ns)
==================================  ============
Protocol, a packet of a long WRITE  138 ±3%
Protocol, a packet of a long READ   155 ±2%
Protocol, a packet of a long SEND   143 ±2%
Protocol, 8 B WRITE, as packets     351 ±3%
Protocol, 8 B READ, as packets      412 ±2%
Protocol, 8 B SEND, as packets      335 ±2%
Protocol, 8 B WRITE, one device     143 ±2%
Check of a key's grant              2.4 ±2%
CRC of the headers, by table        25.3 ±2%
4 KiB: memcpy                       157 ±4%
4 KiB: carry-less CRC               196 ±2%
4 KiB: the driver's CRC by shifts   820 ±2%
4 KiB: memcpy, then carry-less CRC  339 ±2%
==================================  ============

**Estimate**, not a measurement: one core that runs both ends of a long WRITE moves at
most 4.4 GiB/s. Each 4 KiB costs the protocol once, and a copy and its CRCs twice.
