.. SPDX-License-Identifier: GPL-2.0
.. Written by selftests/bench/count.py. Do not edit.

Instructions
------------

===================================  ==========  =========  =========  =========
For each                             libferrule  Stock      rxe        siw
===================================  ==========  =========  =========  =========
One device, 8 B WRITE                4,411       5,413      19,416     11,898
One device, 8 B WRITE, lists of 16   3,179       3,520      8,291      10,318
One device, 8 B READ                 4,350       5,352      19,475     22,517
One device, 1 MiB WRITE              412,302     456,146    2,853,912  1,070,694
One device, 1 MiB READ               412,188     456,059    2,749,357  1,254,194
Across veth, 8 B WRITE               16,700      17,618     25,425     12,203
Across veth, 8 B WRITE, lists of 16  11,240      11,574     14,278     10,611
Across veth, 8 B READ                17,572      18,485     25,463     22,937
Across veth, 1 MiB WRITE             2,804,244   2,803,542  3,636,576  2,102,988
Across veth, 1 MiB READ              2,825,206   2,826,676  3,562,678  3,182,241
===================================  ==========  =========  =========  =========

System calls
------------

===================================  ==========  =====  ====  ====
For each                             libferrule  Stock  rxe   siw
===================================  ==========  =====  ====  ====
One device, 8 B WRITE                1           1      1     1
One device, 8 B WRITE, lists of 16   0.06        0.06   0.06  0.06
One device, 8 B READ                 1           1      1     1
One device, 1 MiB WRITE              1           1      1     1
One device, 1 MiB READ               1           1      1     1
Across veth, 8 B WRITE               1           1      1     1
Across veth, 8 B WRITE, lists of 16  0.06        0.06   0.06  0.06
Across veth, 8 B READ                1           1      1     1
Across veth, 1 MiB WRITE             1           1      1     1
Across veth, 1 MiB READ              1           1      1     1
===================================  ==========  =====  ====  ====

Wake-ups
--------

===================================  ==========  =====  ====  ====
For each                             libferrule  Stock  rxe   siw
===================================  ==========  =====  ====  ====
One device, 8 B WRITE                0           0      2     0.02
One device, 8 B WRITE, lists of 16   0           0      0.12  0.01
One device, 8 B READ                 0           0      2     1
One device, 1 MiB WRITE              0           0      2     0.5
One device, 1 MiB READ               0           0      4.5   1
Across veth, 8 B WRITE               0           0      2     0.02
Across veth, 8 B WRITE, lists of 16  0           0      0.12  0.01
Across veth, 8 B READ                0           0      2     1
Across veth, 1 MiB WRITE             0           0      2     1
Across veth, 1 MiB READ              2           2      2     1.5
===================================  ==========  =====  ====  ====

Buffers sent to an interface
----------------------------

===================================  ==========  =====  ===  ====
For each                             libferrule  Stock  rxe  siw
===================================  ==========  =====  ===  ====
One device, 8 B WRITE                0           0      0    1.5
One device, 8 B WRITE, lists of 16   0           0      0    1.5
One device, 8 B READ                 0           0      0    2
One device, 1 MiB WRITE              0           0      0    25.5
One device, 1 MiB READ               0           0      0    74
Across veth, 8 B WRITE               2           2      2    1.5
Across veth, 8 B WRITE, lists of 16  1.06        1.06   2    1.5
Across veth, 8 B READ                2           2      2    2
Across veth, 1 MiB WRITE             25          25     260  177
Across veth, 1 MiB READ              26          26     257  355
===================================  ==========  =====  ===  ====
