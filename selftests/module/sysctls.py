#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Each link's settings: what they do, who may change them, and where their files are.

ferrule-run: timeout=600
"""

import contextlib
import errno
import functools
import os
import re
import threading
from pathlib import Path

import driver
import ktap
import links
from commands import Process, refused, run, wait_for
from links import End
from settings import DEVICE, LONG

ROOT = Path("/proc/sys/net/ferrule")
DEFAULTS = {"local_copy": "1", "gso": "1", "key_cache_max": "4096"}
BAD = {
    "local_copy": ("2", "-1", "yes", "\n", "1 1", "1\0", "0" * 5000 + "2"),
    "key_cache_max": ("4294967296", "-1", "1k", "\xff"),
}
PINGPONG = "ibv_rc_pingpong -c -s 40000 -m 1024 -n 5"


def values(link=DEVICE):
    return {name: (ROOT / link / name).read_text().removesuffix("\n") for name in DEFAULTS}


def listed(ns=None):
    """The links that have settings in a namespace."""
    return sorted(run(["sh", "-c", f"ls {ROOT} 2>/dev/null"], ns=ns, check=False).split())


def error_of(function, *arguments):
    try:
        function(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    return None


@contextlib.contextmanager
def changed(**settings):
    try:
        for name, value in settings.items():
            (ROOT / DEVICE / name).write_text(f"{value}\n")
        yield
    finally:
        for name in settings:
            (ROOT / DEVICE / name).write_text(DEFAULTS[name])


@contextlib.contextmanager
def interface(ns=None):
    """An interface called "spare", which has no link yet."""
    end = End("", "spare", "198.51.100.1", ns)
    with links.veth(end, End("", "spare-peer", "198.51.100.2", ns)):
        yield end.netdev


def parameters_are_the_defaults_of_new_links():
    ktap.equal(values(), DEFAULTS)
    given = {"local_copy": "0", "gso": "0", "key_cache_max": "7"}
    with driver.reloaded(" ".join(f"{name}={value}" for name, value in given.items())):
        ktap.equal(values(), given)
        run(f"sysctl net.ferrule.{DEVICE}.key_cache_max=4294967295")
        ktap.equal(driver.parameter("key_cache_max"), "7", "the parameter")
        with interface() as netdev, links.link("other", netdev):
            ktap.equal(values("other"), given)
            run("sysctl net.ferrule.other.gso=1")
            ktap.equal(values(), {**given, "key_cache_max": "4294967295"})
        driver.unload()
        ktap.check(not ROOT.exists(), "the directory outlived the module")


def local_copy_takes_effect():
    with changed(local_copy=0):
        moved = links.counts_of(PINGPONG)
    ktap.equal((moved["local_messages"], moved["sent_pkts"] >= 400), (0, True), "local, wire")
    moved = links.counts_of(PINGPONG)
    ktap.equal((moved["local_messages"], moved["sent_pkts"]), (10, 0), "local, wire")


def gso_takes_effect():
    def buffers_and_packets():
        before = ip_deliveries()
        packets = links.counts_of(PINGPONG)["sent_pkts"]
        return ip_deliveries() - before, packets

    with changed(local_copy=0):
        with changed(gso=0):
            buffers, packets = buffers_and_packets()
            ktap.check(buffers >= packets, f"{packets} packets came in only {buffers} buffers")
        buffers, packets = buffers_and_packets()
        ktap.check(buffers < packets / 2, f"{packets} packets came in {buffers} buffers")


def ip_deliveries():
    names, numbers = re.findall(r"^Ip: (.*)", Path("/proc/net/snmp").read_text(), re.M)
    return int(numbers.split()[names.split().index("InDelivers")])


def key_cache_max_takes_effect():
    def hits_of_two_runs():
        return [links.counts_of(f"{PINGPONG} {links.ONE_PAGE}")["key_cache_hits"] for _ in range(2)]

    # A lower cap leaves the keys that are idle, and a new link has none.
    with driver.reloaded():
        with changed(key_cache_max=0):
            ktap.equal(hits_of_two_runs(), [0, 0], "hits with no cache")
        ktap.equal(hits_of_two_runs(), [0, 2], "hits once the cache was back")


def refuses_bad_values(name):
    for text in BAD[name]:
        log = driver.KernelLog()
        with open(ROOT / DEVICE / name, "wb", buffering=0) as file:
            ktap.equal(error_of(file.write, text.encode("latin-1")), "EINVAL", repr(text[:20]))
        ktap.contains(log.text(), f"net/ferrule/{DEVICE}/{name} must be ")
        ktap.equal(values(), DEFAULTS)


def reads_in_pieces_but_writes_whole():
    with open(ROOT / DEVICE / "key_cache_max", "r+b", buffering=0) as file:
        ktap.equal([file.read(2) for _ in range(4)], [b"40", b"96", b"\n", b""])
        ktap.equal(os.pread(file.fileno(), 10, 1 << 40), b"")
        ktap.equal(error_of(os.pwrite, file.fileno(), b"5", 1), "EINVAL")
    ktap.equal(values(), DEFAULTS)


def only_the_administrator_writes():
    name = f"net.ferrule.{DEVICE}.gso"
    for user in ("--reuid=65534", "--bounding-set=-net_admin"):
        ktap.equal(run(f"setpriv {user} sysctl -n {name}"), "1\n")
        refused(["setpriv", user, "sh", "-c", f"echo 0 >{ROOT}/{DEVICE}/gso"])
    ktap.equal(values(), DEFAULTS)


def shows_inside_the_links_namespace():
    with links.connected() as (left, right):
        ktap.equal(listed(), sorted([DEVICE, left.device, right.device]))
        ktap.equal((listed(left.ns), listed(right.ns)), ([left.device], [right.device]))
        run(f"sysctl net.ferrule.{left.device}.gso=0", ns=left.ns)
        ktap.equal((values(left.device)["gso"], values(right.device)["gso"]), ("0", "1"))
        run(f"rdma dev set {left.device} name renamed", ns=left.ns)
        ktap.equal(run("sysctl -n net.ferrule.renamed.gso", ns=left.ns), "0\n")
        ktap.equal(listed(left.ns), ["renamed"])
        links.delete("renamed", left.ns)
        ktap.equal(listed(left.ns), [])


def goes_with_the_interface_and_its_namespace():
    for ending in ("ip netns delete gone", "ip -n gone link set spare netns 1"):
        run("ip netns add gone")
        try:
            run("ip -n gone link add spare type veth peer name spare-peer")
            links.add("other", "spare", ns="gone")
            ktap.equal(listed("gone"), ["other"])
            run(ending)
            wait_for(lambda: not links.exists("other"), "the link to go")
            ktap.equal(listed(), [DEVICE])
        finally:
            run("ip netns delete gone", check=False)
            run("ip link delete spare", check=False)


def follows_a_rename_and_frees_the_old_name():
    with interface() as netdev, links.link("first", netdev):
        run("sysctl net.ferrule.first.key_cache_max=5")
        refused(f"rdma dev set first name {DEVICE}")
        run("rdma dev set first name a.b")
        try:
            ktap.equal(listed(), ["a.b", DEVICE])
            refused("rdma link add a.b type ferrule netdev spare-peer")
            with links.link("first", "spare-peer"):
                ktap.equal(values("first"), DEFAULTS)
                ktap.equal(run("sysctl -n net/ferrule/a.b/key_cache_max"), "5\n")
        finally:
            links.delete("a.b")
    ktap.equal(listed(), [DEVICE])


def debugfs_follows_a_rename_too():
    debugfs = Path("/sys/kernel/debug/ferrule")
    with interface() as netdev, links.link("first", netdev):
        (debugfs / "first/inject").write_text("fail_qp qp=77")
        run("rdma dev set first name second")
        try:
            ktap.check(not (debugfs / "first").exists(), "the old name stayed")
            with links.link("first", "spare-peer"):
                ktap.equal((debugfs / "first/inject").read_text(), "")
                ktap.contains((debugfs / "second/inject").read_text(), "qp=77")
        finally:
            links.delete("second")
    ktap.check(not (debugfs / "second").exists(), "the directory outlived its link")


def the_seeds_parameter_can_be_written():
    with driver.reloaded(), interface() as netdev:
        (driver.SYSFS / "parameters/check_seed").write_text("4294967295\n")
        with links.link("other", netdev):
            seeds = [(ROOT / link / "check_seed").read_text() for link in (DEVICE, "other")]
        ktap.equal(seeds, ["0\n", "4294967295\n"])


def an_open_file_outlives_its_link():
    with interface() as netdev, links.link("other", netdev):
        with open(ROOT / "other/gso", "r+b", buffering=0) as file:
            links.delete("other")
            links.add("other", netdev)
            ktap.equal(error_of(file.write, b"0"), "ENOENT")
            ktap.equal(values("other"), DEFAULTS)
            with driver.unloaded():
                ktap.equal(error_of(file.read), "ENOENT")


def writes_race_with_renames_and_deletion():
    results, done = set(), threading.Event()

    def write():
        while not done.is_set():
            results.add(error_of((ROOT / "other/gso").write_text, "0"))

    writer = threading.Thread(target=write)
    writer.start()
    try:
        with interface() as netdev:
            for _ in range(50 if LONG else 4):
                links.add("other", netdev)
                wait_for(lambda: values("other")["gso"] == "0", "a write")
                run("rdma dev set other name renamed")
                links.delete("renamed")
    finally:
        done.set()
        writer.join()
    ktap.equal(results, {None, "ENOENT"}, "what writing gave")


def changes_under_traffic_lose_nothing():
    flip = f"cd {ROOT}/{DEVICE}; while :; do for v in 0 1; do echo $v >gso; echo $v >local_copy;"
    flip += " sleep 0.01; done; done"
    with changed(gso=1, local_copy=1), Process(["sh", "-ec", flip]) as flipper:
        for _ in range(20 if LONG else 3):
            links.client_server("ibv_rc_pingpong -c -s 40000 -n 50")
        ktap.equal(flipper.status, None, f"the writer's status ({flipper.output})")


ktap.main(
    [
        parameters_are_the_defaults_of_new_links,
        local_copy_takes_effect,
        gso_takes_effect,
        key_cache_max_takes_effect,
        *((f"refuses a bad {name}", functools.partial(refuses_bad_values, name)) for name in BAD),
        reads_in_pieces_but_writes_whole,
        only_the_administrator_writes,
        shows_inside_the_links_namespace,
        goes_with_the_interface_and_its_namespace,
        follows_a_rename_and_frees_the_old_name,
        debugfs_follows_a_rename_too,
        the_seeds_parameter_can_be_written,
        an_open_file_outlives_its_link,
        writes_race_with_renames_and_deletion,
        changes_under_traffic_lose_nothing,
    ]
)
