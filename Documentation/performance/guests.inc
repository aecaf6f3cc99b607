.. SPDX-License-Identifier: GPL-2.0
.. Written by selftests/bench/report.py from guests.json. Do not edit.

Conditions
----------

=================  ==================================
Item               Value
=================  ==================================
Accelerator        none: QEMU emulates the CPUs (TCG)
Host CPU           AMD EPYC, 2 CPUs
Guest CPUs         2
Kernel             Linux 7.2.12, default
Link               virtio, with no offloads
Module parameters  defaults
Repeats            3
=================  ==================================

Goals
-----

=====================  ======  ==========  ==========  ======
Measure                Goal    libferrule  Stock       Result
=====================  ======  ==========  ==========  ======
MTU 1500, 1 MiB WRITE  3x rxe  2.57x ±5%   2.49x ±3%   missed
and                    1x siw  2x ±5%      2.01x ±2%
MTU 1500, 1 MiB READ   3x rxe  1.15x ±4%   1.16x ±1%   missed
and                    1x siw  1.97x ±6%   1.92x ±5%
MTU 9000, 1 MiB WRITE  3x rxe  1.67x ±3%   1.79x ±3%   missed
and                    1x siw  0.805x ±3%  0.834x ±1%
MTU 9000, 1 MiB READ   3x rxe  1x ±4%      0.949x ±5%  missed
and                    1x siw  0.96x ±3%   0.923x ±3%
=====================  ======  ==========  ==========  ======

Between two guests
------------------

==============================  ==========  ========  ========  ========
Measure                         libferrule  Stock     rxe       siw
==============================  ==========  ========  ========  ========
MTU 1500: WRITE, 1 MiB (MiB/s)  49.2 ±9%    48.3 ±4%  19.9 ±6%  24.6 ±4%
MTU 1500: READ, 1 MiB (MiB/s)   42.6 ±8%    42.4 ±6%  36.2 ±6%  20.9 ±4%
MTU 9000: WRITE, 1 MiB (MiB/s)  94 ±1%      97 ±3%    56.3 ±3%  118 ±3%
MTU 9000: READ, 1 MiB (MiB/s)   81.7 ±4%    74.2 ±7%  80.7 ±4%  85 ±7%
==============================  ==========  ========  ========  ========

.. image:: performance/guests.svg
   :alt: Between two guests
