.. SPDX-License-Identifier: GPL-2.0
.. Written by make bench-native. Do not edit.

Host: AMD EPYC, 2 CPUs.

==================================  ============
Measure                             Time (ns)
==================================  ============
Protocol, a packet of a long WRITE  137 ±2%
Protocol, a packet of a long READ   136 ±5%
Protocol, a packet of a long SEND   151 ±5%
Protocol, 8 B WRITE, as packets     359 ±4%
Protocol, 8 B READ, as packets      423 ±3%
Protocol, 8 B SEND, as packets      369 ±2%
Protocol, 8 B WRITE, one device     158 ±2%
Check of a key's grant              2.4 ±2%
CRC of the headers, by table        24.4 ±2%
4 KiB: memcpy                       177 ±3%
4 KiB: carry-less CRC               191 ±1%
4 KiB: the driver's CRC by shifts   796 ±2%
4 KiB: memcpy, then carry-less CRC  356 ±2%
==================================  ============

**Estimate**, not a measurement: one core that runs both ends of a long WRITE moves at
most 4.2 GiB/s. Each 4 KiB costs the protocol once, and a copy and its CRCs twice.
