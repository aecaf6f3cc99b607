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
Repeats            5
=================  ==================================

Goals
-----

==================================  ================================  ====================================  ======
Measure                             Goal                              Measured                              Result
==================================  ================================  ====================================  ======
One device, 1 MiB WRITE             10x rxe, 3x siw, or 0.85x memcpy  15.87x rxe, 6.60x siw, 0.64x memcpy   met
One device, 1 MiB READ              10x rxe, 3x siw, or 0.85x memcpy  13.92x rxe, 14.56x siw, 0.70x memcpy  met
One device, 8 B latency             5x rxe, 2x siw                    8.20x rxe, 3.01x siw                  met
One device, 8 B message rate        5x rxe, 2x siw                    2.35x rxe, 4.73x siw                  missed
Across veth, 1 MiB WRITE            3x rxe, 2x siw                    2.30x rxe, 1.51x siw                  missed
Across veth, 1 MiB READ             3x rxe, 2x siw                    3.00x rxe, 5.20x siw                  missed
Across veth, 8 B latency            3x rxe, 1x siw                    2.85x rxe, 0.79x siw                  missed
Warm ODP, 1 MiB WRITE               0.95x pinned                      1.00x pinned                          met
Warm ODP, 8 B message rate          0.95x pinned                      0.98x pinned                          met
Cold sequential ODP                 3x rxe                            3.79x rxe                             met
Register 1 MiB, huge pages, hit     3x rxe                            1.62x rxe                             missed
Register 1 MiB, small pages, hit    1.5x rxe                          1.01x rxe                             missed
Register 64 MiB, huge pages, hit    3x rxe                            3.15x rxe                             met
Register 64 MiB, small pages, hit   1.5x rxe                          1.10x rxe                             missed
Register 4 KiB, small pages, miss   1x rxe                            0.79x rxe                             missed
Register 1 MiB, small pages, miss   1x rxe                            0.95x rxe                             missed
Register 64 MiB, small pages, miss  1x rxe                            1.03x rxe                             met
1,000 QPs, WRITE time each          at most 1.2x 100                  1.74x 100                             missed
1,000 QPs, creation each            at most 1.2x 100                  1.09x 100                             met
1,000 QPs, memory each              at most 1.2x 100                  0.97x 100                             met
100,000 regions, WRITE time each    at most 1.2x 10,000               0.96x 10,000                          met
100,000 regions, creation each      at most 1.2x 10,000               0.89x 10,000                          met
100,000 regions, memory each        at most 1.2x 10,000               0.97x 10,000                          met
Idle                                no timer or work runs             0 in 5 s                              met
==================================  ================================  ====================================  ======

Within one device
-----------------

=======================  ==========  =========  =========
Measure                  Ferrule     rxe        siw
=======================  ==========  =========  =========
WRITE, 1 MiB (MiB/s)     1,808 ±49%  114 ±14%   274 ±33%
READ, 1 MiB (MiB/s)      1,978 ±51%  142 ±20%   136 ±77%
WRITE latency, 8 B (us)  7.98 ±5%    65.4 ±25%  24 ±25%
WRITE rate, 8 B (k/s)    88.8 ±25%   37.8 ±13%  18.8 ±32%
=======================  ==========  =========  =========

.. image:: performance/local.svg
   :alt: Within one device

Across veth
-----------

=======================  =========  =========  =========
Measure                  Ferrule    rxe        siw
=======================  =========  =========  =========
WRITE, 1 MiB (MiB/s)     213 ±36%   92.5 ±13%  141 ±41%
READ, 1 MiB (MiB/s)      313 ±30%   104 ±27%   60.3 ±14%
WRITE latency, 8 B (us)  32.7 ±17%  93.2 ±32%  25.8 ±23%
=======================  =========  =========  =========

.. image:: performance/wire.svg
   :alt: Across veth

Limits of the machine
---------------------

==================================================  ==========
Measure                                             Figure
==================================================  ==========
memcpy in the kernel, 1 MiB (MiB/s)                 2,828 ±24%
UDP across veth, 4 KiB datagrams (MiB/s)            303 ±24%
The same with segmentation offload and GRO (MiB/s)  907 ±28%
UDP across veth, 8 B, send and receive (us)         10.7 ±30%
==================================================  ==========

Registering and releasing a region (us)
---------------------------------------

===================  ============  ===============  =============  ==============
Region               Ferrule, hit  rxe, one by one  Ferrule, miss  rxe, many held
===================  ============  ===============  =============  ==============
4 KiB                51.7 ±18%     51.6 ±15%        52.2 ±33%      41.2 ±32%
1 MiB, small pages   185 ±19%      187 ±25%         275 ±24%       262 ±10%
1 MiB, huge pages    34.4 ±40%     55.6 ±34%        73.8 ±32%      73.5 ±33%
64 MiB, small pages  8,130 ±23%    8,958 ±19%       8,231 ±11%     8,505 ±13%
64 MiB, huge pages   513 ±8%       1,618 ±4%        564 ±15%       1,704 ±5%
===================  ============  ===============  =============  ==============

.. image:: performance/register.svg
   :alt: Registering and releasing a region (us)

Paging: dense use of 64 MiB, in 1 MiB WRITEs
--------------------------------------------

==============  ============  ===========  ===========  ==========  =============  ===========  ===========
Region          Register, ms  Prepare, ms  Latency, us  MiB/s       Resident, MiB  Pinned, MiB  Kernel, KiB
==============  ============  ===========  ===========  ==========  =============  ===========  ===========
Pinned          124 ±73%      n/a          569 ±23%     1,661 ±31%  64             64           128 ±2%
Cold ODP        0.567 ±51%    n/a          3,940 ±10%   325 ±23%    64             0            0
Warm ODP        0.529 ±37%    195 ±19%     313 ±43%     2,971 ±25%  64             0            0
Prefetched      0.579 ±42%    128 ±21%     503 ±29%     1,848 ±42%  64             0            0
Implicit, cold  0.601 ±53%    n/a          3,672 ±19%   321 ±53%    64             0            0
rxe, cold ODP   1.2 ±45%      n/a          12,799 ±18%  85.7 ±17%   64             0            0
==============  ============  ===========  ===========  ==========  =============  ===========  ===========

.. image:: performance/dense.svg
   :alt: Paging: dense use of 64 MiB, in 1 MiB WRITEs

Paging: 1% sparse use of 64 MiB, in 4 KiB WRITEs
------------------------------------------------

==============  ============  ===========  ===========  =========  =============  ===========  ===========
Region          Register, ms  Prepare, ms  Latency, us  MiB/s      Resident, MiB  Pinned, MiB  Kernel, KiB
==============  ============  ===========  ===========  =========  =============  ===========  ===========
Pinned          130 ±22%      n/a          14.2 ±25%    224 ±46%   64             64           128
Cold ODP        0.609 ±74%    n/a          103 ±20%     25.5 ±16%  0.637          0            0
Warm ODP        0.394 ±58%    20.3 ±19%    8.7 ±42%     376 ±32%   0.637          0            0
Prefetched      0.498 ±38%    5.61 ±39%    14 ±28%      220 ±54%   0.637          0            0
Implicit, cold  0.586 ±74%    n/a          113 ±14%     28.1 ±14%  0.637          0            0
rxe, cold ODP   0.873 ±31%    n/a          81.4 ±19%    34.3 ±40%  0.637          0            128
==============  ============  ===========  ===========  =========  =============  ===========  ===========

.. image:: performance/sparse.svg
   :alt: Paging: 1% sparse use of 64 MiB, in 4 KiB WRITEs

Warm ODP at both ends
---------------------

=====================  ==========  ==========
Measure                Pinned      Warm ODP
=====================  ==========  ==========
WRITE, 1 MiB (MiB/s)   2,042 ±35%  2,044 ±34%
WRITE rate, 8 B (k/s)  143 ±24%    140 ±23%
=====================  ==========  ==========

Many queue pairs and regions
----------------------------

======================  =========================  ============================
Measure                 100 QPs or 10,000 regions  1,000 QPs or 100,000 regions
======================  =========================  ============================
QP: 8 B WRITE (us)      9.8 ±26%                   17.1 ±21%
QP: creation (us)       492 ±23%                   537 ±17%
QP: memory (B)          26,747 ±1%                 25,905 ±3%
Region: 8 B WRITE (us)  8.91 ±12%                  8.56 ±10%
Region: creation (us)   23.2 ±10%                  20.5 ±11%
Region: memory (B)      798                        772
======================  =========================  ============================

Locking schemes
---------------

========================  ========  ========  =========
Measure                   Mutex     Spinlock  Lock-free
========================  ========  ========  =========
Post, alone (ns)          216 ±14%  248 ±21%  206 ±21%
Post, contended (ns)      655 ±35%  661 ±43%  399 ±49%
Complete, alone (ns)      152 ±19%  171 ±23%  129 ±19%
Complete, contended (ns)  422 ±47%  435 ±33%  310 ±20%
Lookup, alone (ns)        288 ±18%  316 ±18%  200 ±26%
Lookup, contended (ns)    782 ±7%   709 ±15%  203 ±25%
========================  ========  ========  =========
