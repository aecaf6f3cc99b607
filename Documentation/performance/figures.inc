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
Module parameters  defaults
Repeats            3
=================  ==================================

Goals
-----

==================================  ================  ===========  ==========  ======
Measure                             Goal              libferrule   Stock       Result
==================================  ================  ===========  ==========  ======
One device, 1 MiB WRITE             0.9x memcpy       0.758x ±8%   0.801x ±4%  missed
One device, 1 MiB READ              0.9x memcpy       0.72x ±4%    0.728x ±3%  missed
One device, 8 B latency             10x rxe           12.8x ±4%    9.3x ±3%    met
and                                 4x siw            5.14x ±2%    3.77x ±4%
One device, 8 B rate                5x rxe            3.49x ±4%    2.33x ±3%   missed
The same in lists of 16             10x rxe           5.56x ±3%    5.26x ±2%   missed
Across veth, 1 MiB WRITE            4x rxe            3.18x ±5%    3.14x ±5%   missed
and                                 2.5x siw          1.52x ±1%    1.48x ±2%
or                                  0.5x UDP          0.321x ±2%   0.316x ±2%
Across veth, 1 MiB READ             4x rxe            2.36x ±8%    2.29x ±11%  missed
and                                 2.5x siw          2.67x ±3%    2.59x ±5%
or                                  0.5x UDP          0.319x ±2%   0.307x ±2%
Across veth, 8 B latency            4x rxe            3.98x ±5%    3.48x ±5%   missed
and                                 1x siw            1.08x ±4%    0.955x ±4%
Cold ODP, sparse                    2x rxe            1.42x ±1%    0.669x ±6%  missed
Cold ODP, dense                     0.8x a process    1.04x ±3%    0.884x ±4%  met
and                                 3x rxe            4.96x ±3%    4.34x ±1%
Register 4 KiB, small pages, miss   1x rxe            0.769x ±4%   0.763x ±2%  missed
Register 1 MiB, small pages, miss   1x rxe            0.919x ±13%  0.9x ±6%    missed
Register 64 MiB, small pages, miss  1x rxe            1.07x ±2%    1.07x ±2%   met
Register 1 MiB, huge pages, hit     3x rxe            1.24x ±3%    1.3x ±4%    missed
Register 1 MiB, small pages, hit    1.5x rxe          0.92x ±2%    0.925x ±1%  missed
Register 64 MiB, huge pages, hit    3x rxe            3.01x ±3%    3.09x ±3%   met
Register 64 MiB, small pages, hit   1.5x rxe          1.07x ±2%    1.07x ±2%   missed
1,000 QPs, WRITE time each          at most 1.2x 100  1.29x ±1%    1.35x ±11%  missed
1,000 QPs, creation each            at most 1.2x 100  1.02x ±3%    1x ±1%      met
1,000 QPs, memory each              at most 1.2x 100  0.98x        0.967x ±1%  met
==================================  ================  ===========  ==========  ======

Other goals
-----------

=======================================  =====================  ==========  ======
Measure                                  Goal                   Stock       Result
=======================================  =====================  ==========  ======
Checking, one device, 1 MiB WRITE        1x rxe                 1.66x ±8%   met
Checking, one device, 1 MiB READ         1x rxe                 2.53x ±8%   met
Checking, across veth, 1 MiB WRITE       1x rxe                 1.23x ±5%   met
Checking, across veth, 1 MiB READ        1x rxe                 1.14x ±7%   met
1% loss, goodput                         1x siw                 2.84x ±25%  met
5% loss, goodput                         1x siw                 11.2x ±34%  met
Warm ODP, 1 MiB WRITE                    0.95x pinned           0.988x      met
Warm ODP, 8 B message rate               0.95x pinned           0.959x ±1%  met
100,000 regions, WRITE time each         at most 1.2x 10,000    1.05x       met
100,000 regions, creation each           at most 1.2x 10,000    0.96x ±2%   met
100,000 regions, memory each             at most 1.2x 10,000    0.894x      met
32 QPs, WRITE, QPs failed or stuck       at most 0              0           met
32 QPs, WRITE, packets sent over needed  at most 1.2            1.07        met
32 QPs, WRITE, share of the link         85%                    92.6%       met
32 QPs, WRITE, Jain's index              0.9                    0.923       met
32 QPs, READ, QPs failed or stuck        at most 0              0           met
32 QPs, READ, packets sent over needed   at most 1.2            1.07        met
32 QPs, READ, share of the link          85%                    94.1%       met
32 QPs, READ, Jain's index               0.9                    0.914       met
1,000 QPs, QPs failed or stuck           at most 0              0           met
1% loss, packets sent over needed        at most 1.1            1.01        met
5% loss, packets sent over needed        at most 1.4            1.07        met
20 ms away, share of the link            80%                    65.1%       missed
Beside TCP, share of the link            33.3%                  36.8%       met
Beside TCP, TCP's share                  33.3%                  58.4%       met
Idle                                     no timer or work runs  0 in 3 s    met
=======================================  =====================  ==========  ======

Within one device
-----------------

=============================  ==========  =========  ========  ========  =========
Measure                        libferrule  Stock      rxe       siw       memcpy
=============================  ==========  =========  ========  ========  =========
WRITE, 1 MiB (MiB/s)           2,425 ±5%   2,612 ±2%  138 ±8%   618 ±10%  3,201 ±3%
READ, 1 MiB (MiB/s)            2,293 ±6%   2,268 ±2%  150 ±14%  327 ±24%  3,078 ±4%
WRITE latency, 8 B (us)        5.27 ±5%    7.02 ±4%   64.6 ±7%  28.2 ±5%  n/a
WRITE rate, 8 B (k/s)          148 ±10%    97.8 ±9%   42.5 ±6%  25.3 ±7%  n/a
The same in lists of 16 (k/s)  235 ±6%     215 ±5%    40.8 ±7%  27.5 ±4%  n/a
=============================  ==========  =========  ========  ========  =========

.. image:: performance/local.svg
   :alt: Within one device

Across veth
-----------

=======================  ==========  ========  ========  ========  =======
Measure                  libferrule  Stock     rxe       siw       UDP
=======================  ==========  ========  ========  ========  =======
WRITE, 1 MiB (MiB/s)     283 ±3%     279 ±3%   88.9 ±9%  183 ±3%   881 ±5%
READ, 1 MiB (MiB/s)      285 ±4%     280 ±7%   114 ±9%   103 ±5%   892 ±6%
WRITE latency, 8 B (us)  27.5 ±5%    31.4 ±5%  106 ±1%   30.7 ±4%  n/a
=======================  ==========  ========  ========  ========  =======

.. image:: performance/wire.svg
   :alt: Across veth

The checking mode
-----------------

====================================  =========  ========
Measure                               Checking   rxe
====================================  =========  ========
One device: WRITE, 1 MiB (MiB/s)      240 ±3%    144 ±5%
One device: READ, 1 MiB (MiB/s)       400 ±14%   179 ±10%
One device: WRITE latency, 8 B (us)   2,741 ±1%  69.3 ±4%
Across veth: WRITE, 1 MiB (MiB/s)     125 ±5%    103 ±2%
Across veth: READ, 1 MiB (MiB/s)      135 ±10%   118 ±3%
Across veth: WRITE latency, 8 B (us)  2,783 ±1%  106
====================================  =========  ========

Through a router
----------------

===========================================  =========  ==========  =========
Measure                                      Stock      rxe         siw
===========================================  =========  ==========  =========
32 QPs, WRITE, QPs failed or stuck (QPs)     0          0           0
32 QPs, WRITE, packets sent over needed (x)  1.07 ±1%   133 ±8%     1.05
32 QPs, WRITE, share of the link (%)         92.6 ±1%   13.8 ±13%   96.2
32 QPs, WRITE, Jain's index (ratio)          0.923 ±2%  0.533 ±54%  0.883 ±3%
32 QPs, READ, QPs failed or stuck (QPs)      0          0           0
32 QPs, READ, packets sent over needed (x)   1.07       102 ±41%    1.09
32 QPs, READ, share of the link (%)          94.1       18 ±35%     94.2
32 QPs, READ, Jain's index (ratio)           0.914 ±3%  0.516 ±24%  0.888 ±2%
1,000 QPs, QPs failed or stuck (QPs)         0          7 ±36%      n/a
1,000 QPs, packets sent over needed (x)      1.07 ±1%   1.17 ±4%    n/a
1,000 QPs, goodput (Mbit/s)                  129 ±59%   31.6 ±2%    n/a
1% loss, QPs failed or stuck (QPs)           0          0           0
1% loss, packets sent over needed (x)        1.01       1.43 ±9%    1.02
1% loss, goodput (Mbit/s)                    220 ±15%   25.8 ±18%   56 ±30%
5% loss, QPs failed or stuck (QPs)           0          0           0
5% loss, packets sent over needed (x)        1.07 ±1%   6.36 ±2%    1.07 ±1%
5% loss, goodput (Mbit/s)                    68.2 ±20%  2.47 ±3%    6.11 ±22%
20 ms away, QPs failed or stuck (QPs)        0          0           0
20 ms away, packets sent over needed (x)     1.08 ±6%   1           1.01
20 ms away, share of the link (%)            65.1 ±22%  14.8 ±3%    48.8 ±3%
Beside TCP, QPs failed or stuck (QPs)        0          0           0
Beside TCP, share of the link (%)            36.8 ±11%  56.5        48.3 ±2%
Beside TCP, TCP's share (%)                  58.4 ±7%   38.5        48.9 ±2%
===========================================  =========  ==========  =========

Limits of the machine
---------------------

==================================================  =========
Measure                                             Figure
==================================================  =========
memcpy in the kernel, 1 MiB (MiB/s)                 3,251 ±3%
UDP across veth, 4 KiB datagrams (MiB/s)            238 ±2%
The same with segmentation offload and GRO (MiB/s)  907 ±3%
UDP across veth, 8 B, send and receive (us)         12.6 ±2%
==================================================  =========

Registering and releasing a region (us)
---------------------------------------

===================  ===============  ===============  ================  ==============
Region               libferrule, hit  rxe, one by one  libferrule, miss  rxe, many held
===================  ===============  ===============  ================  ==============
4 KiB                57.8 ±4%         52 ±3%           67.8 ±28%         49.9 ±28%
1 MiB, small pages   269 ±11%         247 ±9%          286 ±17%          273 ±13%
1 MiB, huge pages    73.4 ±6%         88.5 ±5%         65.8 ±8%          81.9 ±5%
64 MiB, small pages  7,268 ±12%       7,846 ±9%        6,946 ±13%        7,483 ±10%
64 MiB, huge pages   477 ±7%          1,426 ±5%        511 ±3%           1,454 ±2%
===================  ===============  ===============  ================  ==============

.. image:: performance/register.svg
   :alt: Registering and releasing a region (us)

Paging: dense use of 64 MiB, in 1 MiB WRITEs
--------------------------------------------

==============  ============  ===========  ===========  ==========  =============  ===========  ===========
Region          Register, ms  Prepare, ms  Latency, us  MiB/s       Resident, MiB  Pinned, MiB  Kernel, KiB
==============  ============  ===========  ===========  ==========  =============  ===========  ===========
Pinned          112 ±6%       n/a          504 ±6%      1,921 ±6%   64             64           128
Cold ODP        0.535 ±31%    n/a          3,440 ±15%   373 ±16%    64             0            0
Warm ODP        0.394 ±19%    147 ±69%     488 ±36%     1,990 ±26%  64             0            0
Prefetched      0.38 ±61%     106 ±10%     411 ±13%     2,368 ±10%  64             0            0
Implicit, cold  0.394 ±59%    n/a          3,503 ±11%   433 ±21%    64             0            0
rxe, cold ODP   0.876 ±31%    n/a          10,440 ±17%  94.8 ±15%   64             0            128 ±12%
==============  ============  ===========  ===========  ==========  =============  ===========  ===========

.. image:: performance/dense.svg
   :alt: Paging: dense use of 64 MiB, in 1 MiB WRITEs

Paging: 1% sparse use of 64 MiB, in 4 KiB WRITEs
------------------------------------------------

==============  ============  ===========  ===========  =========  =============  ===========  ===========
Region          Register, ms  Prepare, ms  Latency, us  MiB/s      Resident, MiB  Pinned, MiB  Kernel, KiB
==============  ============  ===========  ===========  =========  =============  ===========  ===========
Pinned          116 ±5%       n/a          13.1 ±7%     273 ±10%   64             64           128
Cold ODP        0.511 ±13%    n/a          111 ±19%     30.4 ±14%  0.637          0            0
Warm ODP        0.557 ±43%    21.1 ±37%    13.2 ±59%    285 ±30%   0.637          0            0
Prefetched      0.353 ±18%    5.45 ±7%     13.2 ±5%     253 ±8%    0.637          0            0
Implicit, cold  0.371 ±13%    n/a          120 ±13%     28.9 ±12%  0.637          0            0
rxe, cold ODP   0.806 ±7%     n/a          75.6 ±47%    36.5 ±35%  0.637          0            128
==============  ============  ===========  ===========  =========  =============  ===========  ===========

.. image:: performance/sparse.svg
   :alt: Paging: 1% sparse use of 64 MiB, in 4 KiB WRITEs

First writes to pages
---------------------

============================  ==========  =========  =========  =========
Measure                       libferrule  Stock      rxe        A process
============================  ==========  =========  =========  =========
Dense, 1 MiB WRITEs (MiB/s)   449 ±3%     402 ±5%    92.7 ±4%   426 ±6%
Sparse, 4 KiB WRITEs (MiB/s)  70.2 ±10%   34.1 ±15%  49.4 ±11%  435 ±12%
============================  ==========  =========  =========  =========

Warm ODP at both ends
---------------------

=====================  =========  =========
Measure                Pinned     Warm ODP
=====================  =========  =========
WRITE, 1 MiB (MiB/s)   2,314 ±9%  2,291 ±9%
WRITE rate, 8 B (k/s)  90.6 ±14%  85.8 ±14%
=====================  =========  =========

Many queue pairs and regions
----------------------------

======================  =========================  ============================
Measure                 100 QPs or 10,000 regions  1,000 QPs or 100,000 regions
======================  =========================  ============================
QP: 8 B WRITE (us)      12.3 ±6%                   16.7 ±17%
QP: creation (us)       497 ±6%                    497 ±8%
QP: memory (B)          34,775 ±1%                 33,706 ±1%
Region: 8 B WRITE (us)  11.4 ±3%                   12 ±3%
Region: creation (us)   47.8 ±8%                   44.4 ±9%
Region: memory (B)      926                        830
======================  =========================  ============================

Locking schemes
---------------

========================  ========  ========  =========
Measure                   Mutex     Spinlock  Lock-free
========================  ========  ========  =========
Post, alone (ns)          218 ±4%   229 ±3%   187 ±4%
Post, contended (ns)      585 ±8%   637 ±10%  467 ±31%
Complete, alone (ns)      138 ±12%  167 ±6%   120 ±8%
Complete, contended (ns)  393 ±9%   432 ±4%   351 ±16%
Lookup, alone (ns)        268 ±7%   298 ±6%   238 ±5%
Lookup, contended (ns)    748 ±18%  736 ±15%  334 ±21%
========================  ========  ========  =========

Locks for libferrule's queues
-----------------------------

==========================  ========  ========  ============  ========
Measure                     Mutex     Spinlock  Atomics       None
==========================  ========  ========  ============  ========
One thread (ns)             155 ±6%   94.1 ±2%  47.7 ±2%      37.1 ±7%
A thread for each CPU (ns)  413 ±24%  123 ±9%   37.1 ±25%     n/a
Two for each CPU (ns)       377 ±9%   189 ±9%   12,100 ±117%  n/a
==========================  ========  ========  ============  ========
