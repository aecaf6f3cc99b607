# SPDX-License-Identifier: GPL-2.0
"""Network namespaces, veth pairs and RDMA links that last for a `with` block."""

import contextlib
import ipaddress
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import counters
from commands import Process, run, wait_for
from ktap import Failure, check
from settings import ADDRESS, DEVICE, GID_INDEX, LINK_TYPE, NETDEV

PINGPONG_PORT = 18515
# With this option a pingpong's buffer is one page, whose key always comes from the same pool of the
# key cache. A longer buffer's does not, since pages that lie together form a block.
ONE_PAGE = "-s 1024"


@dataclass(frozen=True)
class End:
    """An RDMA device and where to find it; `ns` is None for the initial namespace."""

    device: str
    netdev: str
    address: str
    ns: str | None = None
    gid_index: int = GID_INDEX


DEFAULT = End(DEVICE, NETDEV, ADDRESS)


def exists(device: str) -> bool:
    """Whether an RDMA device has this name."""
    return Path("/sys/class/infiniband", device).exists()


def find_gid(device: str, address: str) -> int | None:
    """The index of an IP address in the device's GID table."""
    wanted = ipaddress.IPv6Address(address if ":" in address else f"::ffff:{address}")
    for entry in Path(f"/sys/class/infiniband/{device}/ports/1/gids").iterdir():
        with contextlib.suppress(OSError):
            if ipaddress.IPv6Address(entry.read_text().strip()) == wanted:
                return int(entry.name)
    return None


def wait_gid(device: str, address: str) -> int:
    """Wait for the core, which fills GID tables from a worker, and return the index."""
    wait_for(lambda: find_gid(device, address) is not None, f"{address} on {device}", 30)
    return find_gid(device, address) or 0


def add(device: str, netdev: str, kind: str = "ferrule", ns: str | None = None) -> None:
    """Add a link of Ferrule, for the run's provider, or of rxe or siw. That loads the driver."""
    kind = LINK_TYPE if kind == "ferrule" else kind
    run(["rdma", "link", "add", device, "type", kind, "netdev", netdev], ns=ns)


def put_back(device: str = DEVICE) -> None:
    """Add a link that was deleted from the guest's own interface, and wait for its address."""
    add(device, NETDEV, "rxe" if device.startswith("rxe") else "ferrule")
    wait_gid(device, ADDRESS)


def delete(device: str, ns: str | None = None) -> None:
    """Delete an RDMA link."""
    run(["rdma", "link", "delete", device], ns=ns)


@contextlib.contextmanager
def link(device: str, netdev: str, kind: str = "ferrule", ns: str | None = None) -> Iterator[str]:
    """An RDMA link, which the block may itself delete."""
    add(device, netdev, kind, ns)
    try:
        yield device
    finally:
        if exists(device):
            delete(device, ns)


@contextlib.contextmanager
def namespace(name: str) -> Iterator[str]:
    """A network namespace with its loopback interface up."""
    run(["ip", "netns", "add", name])
    try:
        run(["ip", "-n", name, "link", "set", "lo", "up"])
        yield name
    finally:
        run(["ip", "netns", "delete", name])


def _ip(ns: str | None, arguments: str, check: bool = True) -> None:
    run(f"ip -n {ns} {arguments}" if ns else f"ip {arguments}", check=check)


@contextlib.contextmanager
def veth(a: End, b: End, mtu: int = 9000) -> Iterator[None]:
    """A veth pair that is up, with the two ends' names, namespaces and IPv4 addresses."""
    here, there = (f"{e.netdev} mtu {mtu}" + (f" netns {e.ns}" if e.ns else "") for e in (a, b))
    run(f"ip link add {here} type veth peer name {there}")
    try:
        for end in (a, b):
            _ip(end.ns, f"address add {end.address}/24 dev {end.netdev}")
            _ip(end.ns, f"link set {end.netdev} up")
        yield
    finally:
        _ip(a.ns, f"link delete {a.netdev}", check=False)


@contextlib.contextmanager
def connected(
    first: str = "ferrule", second: str = "ferrule", mtu: int = 9000
) -> Iterator[tuple[End, End]]:
    """Two devices of the given types, each in its own namespace, joined by veth."""
    a = End("left0", "left", "198.51.100.1", "left")
    b = End("right0", "right", "198.51.100.2", "right")
    with (
        namespace("left"),
        namespace("right"),
        veth(a, b, mtu),
        link(a.device, a.netdev, first, a.ns),
        link(b.device, b.netdev, second, b.ns),
    ):
        yield a, b


def client_server(
    program: str, server: End = DEFAULT, client: End = DEFAULT, under: str = ""
) -> str:
    """Run an ibv_*_pingpong or perftest command at both ends; return the client's output.

    `under` is a command that each is given to as its arguments.
    """
    gid_option = "-g" if program.startswith("ibv_") else "-x"
    program = f"{under} {program}".strip()
    serve, call = (f"{program} -d {e.device} {gid_option} {e.gid_index}" for e in (server, client))
    with Process(serve, ns=server.ns) as process:
        process.wait_listening(PINGPONG_PORT)
        try:
            output = run(f"{call} {server.address}", ns=client.ns)
        except Failure as failure:
            said = f"server, status {process.status}:\n{process.output}"
            raise Failure(f"{failure}\n{said}") from None
        # With -c, the pingpong programs report bad data at the server and still exit 0.
        check("invalid data" not in process.wait(), f"{program} received wrong bytes")
    return output


def counts_of(program: str) -> dict[str, int]:
    """How far client_server() moves the counters, with both ends on the default device."""
    before = counters.read()
    client_server(program)
    return counters.since(before)
