# SPDX-License-Identifier: GPL-2.0
"""Two devices with a router between them, and many busy queue pairs across it."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass

import links
from commands import run
from links import End
from settings import BUILD

MTU = 1500
# The payload of a full packet on such a link: RoCE's path MTU, and TCP's segment for siw.
_PAYLOAD = {"ferrule": 1024, "rxe": 1024, "siw": 1448}
_ROUTER = "router"
# The router must queue and drop single packets, as one on a real network does.
_NO_BATCHES = "tso off gso off tx-udp-segmentation off"


@dataclass(frozen=True)
class Load:
    """RC queue pairs with seven retries, each keeping `depth` messages posted."""

    operation: str = "write"
    qps: int = 1
    size: int = 32 << 10
    depth: int = 8
    # For how long messages are posted. Those in flight then get 30 s to finish.
    seconds: float = 5
    tcp_flows: int = 0
    # The code of the ACK timeout: 14 is 67 ms, and each step doubles it.
    timeout: int = 14


@dataclass(frozen=True)
class Outcome:
    """How a load fared. Rates are of payload, from the first post to the last completion."""

    # Queue pairs that had an error, and others that had requests left at the end.
    failed: int
    unfinished: int
    # What the side with the data sent, and the fewest that the completed messages take.
    packets_sent: int
    packets_needed: int
    mbits: float
    tcp_mbits: float
    # Jain's index of the messages that each queue pair completed while all were busy.
    fairness: float


def _packets_sent(end: End) -> int:
    return int(run(f"cat /sys/class/net/{end.netdev}/statistics/tx_packets", ns=end.ns))


def _introduce(end: End, neighbour: End) -> None:
    """Spare an end the ARP exchange: if that is lost, the core gives up on connecting."""
    mac = run(f"cat /sys/class/net/{neighbour.netdev}/address", ns=neighbour.ns).strip()
    run(f"ip -n {end.ns} neighbour replace {neighbour.address} lladdr {mac} dev {end.netdev}")


@dataclass(frozen=True)
class Network:
    """The driver at both ends, and those ends."""

    driver: str
    requester: End
    responder: End

    def shape(self, netem: str) -> None:
        """Give both of the router's ports a netem queue, such as "rate 20mbit limit 200"."""
        for end in (self.requester, self.responder):
            run(f"tc -n {_ROUTER} qdisc replace dev to-{end.ns} root netem {netem}")

    def receive_on(self, cpu: int) -> None:
        """Have one CPU handle all packets that reach the responder."""
        steering = f"/sys/class/net/{self.responder.netdev}/queues/rx-0/rps_cpus"
        run(["sh", "-c", f"echo {1 << cpu:x} >{steering}"], ns=self.responder.ns)

    def carry(self, load: Load, cpu: int | None = None) -> Outcome:
        """Run a load, posting from the given CPU if any. Wrong data is a Failure."""
        sender = self.responder if load.operation == "read" else self.requester
        command: list[object] = [] if cpu is None else ["taskset", "-c", cpu]
        command += [BUILD / "wire/bin/load", load.operation, load.qps, load.size, load.depth]
        command += [load.seconds, load.tcp_flows, load.timeout]
        for end in (self.requester, self.responder):
            command += [end.device, end.ns, end.address]

        before = _packets_sent(sender)
        lines = run(command, timeout=load.seconds + 300).splitlines()
        said = {name: float(value) for name, value in map(str.split, lines)}
        return Outcome(
            failed=int(said["failed"]),
            unfinished=int(said["unfinished"]),
            packets_sent=_packets_sent(sender) - before,
            packets_needed=int(said["messages"]) * math.ceil(load.size / _PAYLOAD[self.driver]),
            mbits=said["messages"] * load.size * 8e-6 / said["seconds"],
            tcp_mbits=said["tcp_bytes"] * 8e-6 / said["seconds"],
            fairness=said["fairness"],
        )


@contextlib.contextmanager
def network(driver: str = "ferrule") -> Iterator[Network]:
    """Devices near0 and far0, in the namespaces "near" and "far", with "router" between."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(links.namespace(_ROUTER))
        run("sysctl -q net.ipv4.ip_forward=1", ns=_ROUTER)
        ends = []
        for name, subnet in (("near", "198.51.100"), ("far", "203.0.113")):
            end = End(f"{name}0", name, f"{subnet}.1", name)
            port = End("", f"to-{name}", f"{subnet}.254", _ROUTER)
            stack.enter_context(links.namespace(name))
            stack.enter_context(links.veth(end, port, MTU))
            _introduce(end, port)
            _introduce(port, end)
            run(f"ip -n {name} route add default via {port.address}")
            run(f"ethtool -K {end.netdev} {_NO_BATCHES}", ns=name)
            stack.enter_context(links.link(end.device, end.netdev, driver, name))
            ends.append(end)
        yield Network(driver, *ends)
