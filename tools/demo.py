#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""What "make demo" runs in the guest: stock tools, and the driver's account of each."""

import ctypes
import mmap
import re
import sys
from collections.abc import Callable
from pathlib import Path

from pyverbs.addr import AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.libibverbs_enums import (
    _IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
    _IBV_ADVISE_MR_FLAG_FLUSH,
    ibv_access_flags,
    ibv_qp_type,
)
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, RecvWR, SendWR

import commands
import counters
import driver
import links
from ktap import Failure, check
from settings import ADDRESS, DEVICE, GID_INDEX

PINGPONG = "ibv_rc_pingpong -c -s 65536 -n 200"
BANDWIDTH = "ib_write_bw -F -s 1048576 -n 200"
KEYS = Path(f"/sys/kernel/debug/ferrule/{DEVICE}/keys")
FINDINGS = KEYS.with_name("findings")

FIGURES = {
    "traffic": ("local_bytes", "sent_pkts"),
    "key cache": ("key_cache_hits", "key_cache_misses"),
    "paging": ("page_faults", "page_invalidations"),
    "DMA": ("dma_segments",),
    "ATS, emulated": ("ats_hits", "ats_misses", "ats_flushes"),
}


def show(title: str, work: Callable[[], str], *groups: str, device: str = DEVICE) -> None:
    """Do something, and print what it says and how the counters moved."""
    print(f"\n{title}")
    before = counters.read(device)
    print("    " + work().strip().replace("\n", "\n    "))
    moved = counters.since(before, device)
    for group in groups:
        print(f"    {group + ':':15}" + "  ".join(f"{n} {moved[n]}" for n in FIGURES[group]))


def stock(
    program: str, server: links.End = links.DEFAULT, client: links.End = links.DEFAULT
) -> None:
    """Run a stock program at two ends, and keep only its result."""

    def work() -> str:
        output = links.client_server(program, server, client)
        lines = re.findall(r"^(?:\d+ (?:bytes|iters) in| #bytes| 1048576 ).*", output, re.M)
        return "\n".join(line.strip() for line in lines)

    show(f"$ {program}", work, "traffic", "key cache", "paging", "DMA", device=client.device)


def remap() -> str:
    """Drop the pages under an on-demand region, which no stock tool does."""
    size = 1 << 20
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    access = ibv_access_flags.IBV_ACCESS_LOCAL_WRITE | ibv_access_flags.IBV_ACCESS_ON_DEMAND
    with Context(name=DEVICE) as context, PD(context) as pd, MR(pd, size, access, address) as mr:

        def resident(when: str) -> str:
            pages = re.findall(r"kind=odp .* resident=(\d+)", KEYS.read_text())[0]
            return f"{pages:>3} pages resident {when}\n"

        story = resident("after ibv_reg_mr")
        whole = [SGE(address, size, mr.lkey)]
        pd.advise_mr(_IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, _IBV_ADVISE_MR_FLAG_FLUSH, whole)
        story += resident("after ibv_advise_mr")
        memory.madvise(mmap.MADV_DONTNEED, 0, size // 2)
        return story + resident("after MADV_DONTNEED on half of it")


def kernel_keys() -> str:
    """Connect through the RDMA CM, whose messages the kernel sends with a DMA key."""
    with commands.Process(f"rping -s -a {ADDRESS} -C 3") as server:
        server.wait_until(lambda: "LISTEN" in commands.run("rdma resource show cm_id"), "listening")
        commands.run(f"rping -c -a {ADDRESS} -C 3 -V")
    return KEYS.read_text()


def reuse_buffer() -> str:
    """Send to oneself, and write the next message without waiting for the completion."""
    access = ibv_access_flags.IBV_ACCESS_LOCAL_WRITE
    with Context(name=DEVICE) as context, PD(context) as pd, CQ(context, 2) as cq:
        outbox, inbox = MR(pd, 5, access), MR(pd, 5, access)
        qp = QP(pd, QPInitAttr(qp_type=ibv_qp_type.IBV_QPT_RC, scq=cq, rcq=cq, cap=QPCap()))
        route = GlobalRoute(dgid=context.query_gid(1, GID_INDEX), sgid_index=GID_INDEX)
        path = QPAttr()
        path.dest_qp_num, path.ah_attr = qp.qp_num, AHAttr(is_global=1, gr=route)
        qp.to_rts(path)
        qp.post_recv(RecvWR(num_sge=1, sg=[SGE(inbox.buf, 5, inbox.lkey)]))
        send = SendWR(wr_id=42, num_sge=1, sg=[SGE(outbox.buf, 5, outbox.lkey)])

        outbox.write("first", 5)
        qp.post_send(send)
        outbox.write("later", 5)

        commands.wait_for(lambda: cq.poll()[0], "the message")
        return f"sent 'first', received {inbox.read(5, 0).decode()!r}\n{FINDINGS.read_text()}"


def main() -> None:
    """The tour."""
    print("$ rdma link show\n    " + commands.run("rdma link show").strip())
    print("\n== Pinned memory, on one device")
    stock(PINGPONG)
    stock(BANDWIDTH)
    print("\n== The first command again: its keys now come from the cache")
    stock(PINGPONG)
    print("\n== On-demand paging")
    stock(f"{PINGPONG} -o")
    stock(f"{BANDWIDTH} --odp")
    show("A 1 MiB region follows the process's page tables", remap, "paging")
    print("\n== RoCEv2 packets, from Ferrule to rdma_rxe across veth")
    with links.connected("rxe", "ferrule") as (rxe, ferrule):
        stock(PINGPONG, rxe, ferrule)
    print("\n== ATS is a property of each key (reloaded with ats=1 ats_kernel_keys=1)")
    driver.load("ats=1 ats_kernel_keys=1")
    show("$ rping, then the keys that are left", kernel_keys, "ATS, emulated")
    print("\n== A bug: a program reuses its buffer right after ibv_post_send")
    show("It goes unnoticed", reuse_buffer)
    checking = f"sysctl net.ferrule.{DEVICE}.check=1"
    commands.run(checking)
    show(f"$ {checking}, and the same program", reuse_buffer)
    check("buffer-changed" in FINDINGS.read_text(), "the checking mode missed the bug")


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(str(failure))
