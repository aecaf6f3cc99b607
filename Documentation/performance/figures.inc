.. SPDX-License-Identifier: GPL-2.0
.. Written by selftests/bench/report.py from results.json. Do not edit.

Conditions
----------

=================  ==================================
Item               Value
=================  ==================================
Accelerator        none: QEMU emulates the CPUs (TCG)
Host CPU           AMD EPYC, 2 CPUs
Guest CPUs         2
Kernel             Linux 7.2.12, default
Link               veth, MTU 9000; RoCE path MTU 4096
perftest           6.24
Module parameters  defaults
Repeats            3
=================  ==================================

Goals
-----

=======================================  ================================  ====================================  ======
Measure                                  Goal                              Measured                              Result
=======================================  ================================  ====================================  ======
One device, 1 MiB WRITE                  10x rxe, 3x siw, or 0.85x memcpy  16.03x rxe, 5.53x siw, 0.62x memcpy   met
One device, 1 MiB READ                   10x rxe, 3x siw, or 0.85x memcpy  14.03x rxe, 13.51x siw, 0.66x memcpy  met
One device, 8 B latency                  5x rxe, 2x siw                    7.60x rxe, 3.23x siw                  met
One device, 8 B message rate             5x rxe, 2x siw                    2.09x rxe, 6.63x siw                  missed
Across veth, 1 MiB WRITE                 3x rxe, 2x siw                    2.63x rxe, 2.19x siw                  missed
Across veth, 1 MiB READ                  3x rxe, 2x siw                    1.70x rxe, 2.74x siw                  missed
Across veth, 8 B latency                 3x rxe, 1x siw                    2.68x rxe, 0.76x siw                  missed
Checking, one device, 1 MiB WRITE        1x rxe                            1.59x rxe                             met
Checking, one device, 1 MiB READ         1x rxe                            5.06x rxe                             met
Checking, across veth, 1 MiB WRITE       1x rxe                            1.06x rxe                             met
Checking, across veth, 1 MiB READ        1x rxe                            0.98x rxe                             missed
1% loss, goodput                         1x siw                            1.62x siw                             met
5% loss, goodput                         1x siw                            8.64x siw                             met
Warm ODP, 1 MiB WRITE                    0.95x pinned                      0.99x pinned                          met
Warm ODP, 8 B message rate               0.95x pinned                      0.99x pinned                          met
Cold sequential ODP                      3x rxe                            3.79x rxe                             met
Register 1 MiB, huge pages, hit          3x rxe                            1.27x rxe                             missed
Register 1 MiB, small pages, hit         1.5x rxe                          0.95x rxe                             missed
Register 64 MiB, huge pages, hit         3x rxe                            2.89x rxe                             missed
Register 64 MiB, small pages, hit        1.5x rxe                          1.09x rxe                             missed
Register 4 KiB, small pages, miss        1x rxe                            0.66x rxe                             missed
Register 1 MiB, small pages, miss        1x rxe                            0.84x rxe                             missed
Register 64 MiB, small pages, miss       1x rxe                            1.10x rxe                             met
1,000 QPs, WRITE time each               at most 1.2x 100                  1.23x 100                             missed
1,000 QPs, creation each                 at most 1.2x 100                  1.06x 100                             met
1,000 QPs, memory each                   at most 1.2x 100                  0.98x 100                             met
100,000 regions, WRITE time each         at most 1.2x 10,000               1.03x 10,000                          met
100,000 regions, creation each           at most 1.2x 10,000               0.98x 10,000                          met
100,000 regions, memory each             at most 1.2x 10,000               0.89x 10,000                          met
32 QPs, WRITE, QPs failed or stuck       at most 0                         0                                     met
32 QPs, WRITE, packets sent over needed  at most 1.2                       1.06                                  met
32 QPs, WRITE, share of the link         85%                               92.7%                                 met
32 QPs, WRITE, Jain's index              0.9                               0.913                                 met
32 QPs, READ, QPs failed or stuck        at most 0                         0                                     met
32 QPs, READ, packets sent over needed   at most 1.2                       1.08                                  met
32 QPs, READ, share of the link          85%                               94%                                   met
32 QPs, READ, Jain's index               0.9                               0.931                                 met
1,000 QPs, QPs failed or stuck           at most 0                         0                                     met
1% loss, packets sent over needed        at most 1.1                       1.01                                  met
5% loss, packets sent over needed        at most 1.4                       1.07                                  met
20 ms away, share of the link            80%                               48.5%                                 missed
Beside TCP, share of the link            33.3%                             36.2%                                 met
Beside TCP, TCP's share                  33.3%                             59%                                   met
Idle                                     no timer or work runs             0 in 3 s                              met
=======================================  ================================  ====================================  ======

Within one device
-----------------

=======================  =========  ========  =========
Measure                  Ferrule    rxe       siw
=======================  =========  ========  =========
WRITE, 1 MiB (MiB/s)     2,006 ±5%  125 ±13%  363 ±17%
READ, 1 MiB (MiB/s)      2,142 ±1%  153 ±6%   159 ±46%
WRITE latency, 8 B (us)  8.36 ±4%   63.6 ±7%  27 ±15%
WRITE rate, 8 B (k/s)    85.5 ±15%  40.8 ±5%  12.9 ±31%
=======================  =========  ========  =========

.. image:: performance/local.svg
   :alt: Within one device

Across veth
-----------

=======================  ========  =========  =========
Measure                  Ferrule   rxe        siw
=======================  ========  =========  =========
WRITE, 1 MiB (MiB/s)     234 ±7%   88.9 ±4%   107 ±17%
READ, 1 MiB (MiB/s)      160 ±31%  94.4 ±27%  58.4 ±5%
WRITE latency, 8 B (us)  39.8 ±9%  107 ±57%   30.2 ±22%
=======================  ========  =========  =========

.. image:: performance/wire.svg
   :alt: Across veth

The checking mode
-----------------

====================================  =========  =========
Measure                               Checking   rxe
====================================  =========  =========
One device: WRITE, 1 MiB (MiB/s)      210 ±7%    133 ±2%
One device: READ, 1 MiB (MiB/s)       730 ±27%   144 ±2%
One device: WRITE latency, 8 B (us)   2,835 ±4%  76.1 ±31%
Across veth: WRITE, 1 MiB (MiB/s)     96.6 ±7%   90.9 ±11%
Across veth: READ, 1 MiB (MiB/s)      82.6 ±13%  84 ±13%
Across veth: WRITE latency, 8 B (us)  2,962 ±3%  112 ±5%
====================================  =========  =========

Through a router
----------------

===========================================  =========  ===========  =========
Measure                                      Ferrule    rxe          siw
===========================================  =========  ===========  =========
32 QPs, WRITE, QPs failed or stuck (QPs)     0          0            0
32 QPs, WRITE, packets sent over needed (x)  1.06 ±1%   171 ±41%     1.06
32 QPs, WRITE, share of the link (%)         92.7 ±1%   10.3 ±47%    94.8
32 QPs, WRITE, Jain's index (ratio)          0.913 ±2%  0.101 ±115%  0.869 ±3%
32 QPs, READ, QPs failed or stuck (QPs)      0          0            0
32 QPs, READ, packets sent over needed (x)   1.08 ±1%   98 ±8%       1.09
32 QPs, READ, share of the link (%)          94         20.2 ±12%    94.2
32 QPs, READ, Jain's index (ratio)           0.931      0.614 ±10%   0.91 ±5%
1,000 QPs, QPs failed or stuck (QPs)         0          9 ±11%       n/a
1,000 QPs, packets sent over needed (x)      1.06 ±2%   1.23 ±6%     n/a
1,000 QPs, goodput (Mbit/s)                  149 ±18%   30.2 ±6%     n/a
1% loss, QPs failed or stuck (QPs)           0          0            0
1% loss, packets sent over needed (x)        1.01       1.36 ±8%     1.02
1% loss, goodput (Mbit/s)                    124 ±37%   28.7 ±25%    76.3 ±10%
5% loss, QPs failed or stuck (QPs)           0          0            0
5% loss, packets sent over needed (x)        1.07       5.6 ±2%      1.07 ±1%
5% loss, goodput (Mbit/s)                    66 ±17%    3.03 ±3%     7.63 ±26%
20 ms away, QPs failed or stuck (QPs)        0          0            0
20 ms away, packets sent over needed (x)     1.12 ±9%   1            1.01
20 ms away, share of the link (%)            48.5 ±38%  14.9 ±1%     44.3 ±7%
Beside TCP, QPs failed or stuck (QPs)        0          0            0
Beside TCP, share of the link (%)            36.2 ±2%   56.2 ±6%     48.9 ±11%
Beside TCP, TCP's share (%)                  59 ±1%     38.8 ±14%    48.4 ±10%
===========================================  =========  ===========  =========

Limits of the machine
---------------------

==================================================  =========
Measure                                             Figure
==================================================  =========
memcpy in the kernel, 1 MiB (MiB/s)                 3,244 ±1%
UDP across veth, 4 KiB datagrams (MiB/s)            177 ±49%
The same with segmentation offload and GRO (MiB/s)  909 ±11%
UDP across veth, 8 B, send and receive (us)         14.8 ±14%
==================================================  =========

Registering and releasing a region (us)
---------------------------------------

===================  ============  ===============  =============  ==============
Region               Ferrule, hit  rxe, one by one  Ferrule, miss  rxe, many held
===================  ============  ===============  =============  ==============
4 KiB                57.2 ±4%      47.3 ±5%         64.8 ±9%       42.9 ±2%
1 MiB, small pages   223 ±8%       212 ±3%          261 ±11%       219 ±8%
1 MiB, huge pages    63.5 ±2%      80.4 ±4%         71.7 ±7%       88.8 ±10%
64 MiB, small pages  7,080 ±32%    7,692 ±32%       6,800 ±32%     7,487 ±30%
64 MiB, huge pages   462 ±11%      1,337 ±6%        468 ±15%       1,382 ±6%
===================  ============  ===============  =============  ==============

.. image:: performance/register.svg
   :alt: Registering and releasing a region (us)

Paging: dense use of 64 MiB, in 1 MiB WRITEs
--------------------------------------------

==============  ============  ===========  ===========  ==========  =============  ===========  ===========
Region          Register, ms  Prepare, ms  Latency, us  MiB/s       Resident, MiB  Pinned, MiB  Kernel, KiB
==============  ============  ===========  ===========  ==========  =============  ===========  ===========
Pinned          107 ±41%      n/a          476 ±39%     2,040 ±22%  64             64           128
Cold ODP        0.525 ±10%    n/a          3,672 ±13%   367 ±31%    64             0            0
Warm ODP        0.467 ±42%    171 ±19%     524 ±30%     1,815 ±26%  64             0            0
Prefetched      0.452 ±14%    112 ±8%      462 ±22%     2,101 ±26%  64             0            0
Implicit, cold  0.432 ±51%    n/a          3,923 ±23%   354 ±27%    64             0            0
rxe, cold ODP   1.25 ±36%     n/a          10,397 ±11%  96.7 ±10%   64             0            48 ±92%
==============  ============  ===========  ===========  ==========  =============  ===========  ===========

.. image:: performance/dense.svg
   :alt: Paging: dense use of 64 MiB, in 1 MiB WRITEs

Paging: 1% sparse use of 64 MiB, in 4 KiB WRITEs
------------------------------------------------

==============  ============  ===========  ===========  =========  =============  ===========  ===========
Region          Register, ms  Prepare, ms  Latency, us  MiB/s      Resident, MiB  Pinned, MiB  Kernel, KiB
==============  ============  ===========  ===========  =========  =============  ===========  ===========
Pinned          116 ±6%       n/a          15.1 ±13%    224 ±15%   64             64           128
Cold ODP        0.402 ±23%    n/a          122 ±69%     27.6 ±37%  0.637          0            0
Warm ODP        0.371 ±41%    18.8 ±31%    14.5 ±55%    246 ±27%   0.637          0            0
Prefetched      0.421 ±13%    5.78 ±3%     14.3 ±7%     262 ±6%    0.637          0            0
Implicit, cold  0.401 ±9%     n/a          112 ±5%      31.2 ±5%   0.637          0            0
rxe, cold ODP   0.85 ±13%     n/a          181 ±20%     17.7 ±35%  0.637          0            128
==============  ============  ===========  ===========  =========  =============  ===========  ===========

.. image:: performance/sparse.svg
   :alt: Paging: 1% sparse use of 64 MiB, in 4 KiB WRITEs

Warm ODP at both ends
---------------------

=====================  =========  =========
Measure                Pinned     Warm ODP
=====================  =========  =========
WRITE, 1 MiB (MiB/s)   2,398 ±3%  2,372 ±3%
WRITE rate, 8 B (k/s)  82.8 ±4%   81.8 ±4%
=====================  =========  =========

Many queue pairs and regions
----------------------------

======================  =========================  ============================
Measure                 100 QPs or 10,000 regions  1,000 QPs or 100,000 regions
======================  =========================  ============================
QP: 8 B WRITE (us)      13.4 ±45%                  16.5 ±42%
QP: creation (us)       426 ±40%                   451 ±40%
QP: memory (B)          34,406                     33,838 ±1%
Region: 8 B WRITE (us)  13.1 ±5%                   13.4 ±4%
Region: creation (us)   43.2 ±5%                   42.4 ±4%
Region: memory (B)      930                        829
======================  =========================  ============================

Locking schemes
---------------

========================  ========  ========  =========
Measure                   Mutex     Spinlock  Lock-free
========================  ========  ========  =========
Post, alone (ns)          196 ±25%  218 ±25%  173 ±28%
Post, contended (ns)      559 ±27%  602 ±28%  399 ±30%
Complete, alone (ns)      142 ±23%  161 ±20%  113 ±25%
Complete, contended (ns)  404 ±22%  449 ±20%  270 ±33%
Lookup, alone (ns)        290 ±19%  299 ±18%  241 ±19%
Lookup, contended (ns)    733 ±26%  674 ±32%  255 ±26%
========================  ========  ========  =========

Locks for libferrule's queues
-----------------------------

==========================  ========  ========  ===========  =========
Measure                     Mutex     Spinlock  Atomics      None
==========================  ========  ========  ===========  =========
One thread (ns)             149 ±8%   89 ±29%   45.9 ±36%    42.2 ±22%
A thread for each CPU (ns)  359 ±30%  117 ±23%  46.8 ±16%    n/a
Two for each CPU (ns)       372 ±32%  187 ±13%  62,740 ±51%  n/a
==========================  ========  ========  ===========  =========
