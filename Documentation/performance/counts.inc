.. SPDX-License-Identifier: GPL-2.0
.. Written by selftests/bench/count.py. Do not edit.

Instructions
------------

===================================  ==========  =========  =========  =========
For each                             libferrule  Stock      rxe        siw
===================================  ==========  =========  =========  =========
One device, 8 B WRITE                4,416       5,418      19,421     11,904
One device, 8 B WRITE, lists of 16   3,183       3,524      8,293      10,323
One device, 8 B READ                 4,354       5,356      19,476     22,523
One device, 1 MiB WRITE              404,380     447,020    2,853,875  1,070,348
One device, 1 MiB READ               404,262     446,566    2,749,328  1,253,665
Across veth, 8 B WRITE               16,621      17,620     25,404     12,196
Across veth, 8 B WRITE, lists of 16  11,235      11,574     14,279     10,610
Across veth, 8 B READ                17,488      18,487     25,465     22,933
Across veth, 1 MiB WRITE             2,802,878   2,803,878  3,636,354  2,101,408
Across veth, 1 MiB READ              2,825,370   2,826,878  3,560,982  3,185,196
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
Across veth, 1 MiB WRITE             0           0      2     1.5
Across veth, 1 MiB READ              2           2      2     1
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
