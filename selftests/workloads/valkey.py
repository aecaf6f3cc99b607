#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Valkey's RDMA transport, with values compared through its TCP port.

ferrule-run: setup=valkey.sh timeout=300 only=full
ferrule-run: setup=valkey.sh module="local_copy=0" timeout=300 only=full
ferrule-run: setup=valkey.sh module="check=1" timeout=600 only=full
"""

import hashlib
import tempfile

import ktap
from commands import Process, run
from settings import ADDRESS

from lib import storage, traffic
from lib.storage import MIB

OVER_RDMA, OVER_TCP = f"--rdma -h {ADDRESS} -p 6380", f"-h {ADDRESS} -p 6379"
SIZES = (1, 200, 4097, 70001, 3 * MIB + 1)


def copy(to, back):
    for size in SIZES:
        data = storage.noise(size)
        with tempfile.NamedTemporaryFile() as file:
            file.write(data)
            file.flush()
            ktap.contains(run(["sh", "-c", f"valkey-cli {to} -x set key <{file.name}"]), "OK")
        read = run(["sh", "-c", f"valkey-cli {back} --raw get key | sha256sum"])
        ktap.contains(read, hashlib.sha256(data + b"\n").hexdigest())


def set_over_rdma():
    with traffic.carried(sum(SIZES)):
        copy(OVER_RDMA, OVER_TCP)


def get_over_rdma():
    with traffic.carried(sum(SIZES)):
        copy(OVER_TCP, OVER_RDMA)


def many_clients():
    with traffic.carried(2000 * len("counter")):
        run(f"valkey-benchmark {OVER_RDMA} -q -c 8 -n 2000 incr counter")
    ktap.equal(run(f"valkey-cli {OVER_TCP} get counter").strip(), "2000", "the counter")


options = f"--bind {ADDRESS} --rdma-bind {ADDRESS} --rdma-port 6380 --protected-mode no --save ''"
with Process(f"valkey-server {options} --dir /tmp") as server:
    server.wait_until(lambda: "Ready to accept connections rdma" in server.output, "readiness")
    ktap.main([set_over_rdma, get_over_rdma, many_clients])
