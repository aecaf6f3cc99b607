#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""NFS version 3 over RDMA, between the kernel's client and its server.

ferrule-run: timeout=300
ferrule-run: module="local_copy=0" timeout=300
ferrule-run: module="check=1" timeout=600 only=full
"""

import contextlib

import ktap
from commands import Process, run
from settings import ADDRESS

from lib import shares, storage

RDMA_PORT, MOUNT_PORT, RPCBIND_PORT = 20049, 20048, 111


@contextlib.contextmanager
def server():
    run("modprobe -a nfsd rpcrdma")
    with contextlib.ExitStack() as stack:
        exported = stack.enter_context(storage.mounted("tmpfs", "tmpfs"))
        run("mount -t nfsd nfsd /proc/fs/nfsd")
        stack.callback(run, "umount /proc/fs/nfsd")
        stack.enter_context(Process("rpcbind -f")).wait_listening(RPCBIND_PORT)

        export = f"{ADDRESS}:{exported}"
        run(["exportfs", "-i", "-o", "rw,insecure,no_root_squash,fsid=1", export])
        stack.callback(run, ["exportfs", "-u", export])
        mountd = stack.enter_context(Process(f"rpc.mountd --foreground --port {MOUNT_PORT}"))
        mountd.wait_listening(MOUNT_PORT)
        run(f"rpc.nfsd --rdma={RDMA_PORT} 4")
        stack.callback(run, "rpc.nfsd 0")
        yield exported


def mount():
    options = f"vers=3,proto=rdma,port={RDMA_PORT},mountport={MOUNT_PORT},mountproto=tcp,nolock"
    return storage.mounted("nfs", f"{ADDRESS}:{exported}", options)


with server() as exported:
    ktap.main(shares.Share(exported, mount).cases())
