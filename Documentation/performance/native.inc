.. SPDX-License-Identifier: GPL-2.0
.. Written by make bench-native. Do not edit.

Host: AMD EPYC, 2 CPUs.

==================================  ============
Measure                             Time (ns)
==================================  ============
Protocol, a packet of a long WRITE  109 ±2%
Protocol, a packet of a long READ   120 ±2%
Protocol, a packet of a long SEND   112 ±2%
Protocol, 8 B WRITE, as packets     330 ±1%
Protocol, 8 B READ, as packets      378 ±1%
Protocol, 8 B SEND, as packets      321 ±1%
Protocol, 8 B WRITE, one device     131 ±2%
Check of a key's grant              2.2 ±1%
CRC of the headers, by table        23.4 ±1%
4 KiB: memcpy                       148 ±3%
4 KiB: carry-less CRC               181 ±1%
4 KiB: the driver's CRC by shifts   750 ±1%
4 KiB: memcpy, then carry-less CRC  317 ±2%
==================================  ============

**Estimate**, not a measurement: one core that runs both ends of a long WRITE moves at
most 4.8 GiB/s. Each 4 KiB costs the protocol once, and a copy and its CRCs twice.
