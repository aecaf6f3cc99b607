# SPDX-License-Identifier: GPL-2.0
"""Guests as tests and users find them: directories shared, link up, driver loaded."""

import contextlib
import os
import shlex
import socket
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from . import (
    build,
    cluster,
    extras,
    foreign,
    machine,
    packages,
    paths,
    provider,
    steps,
    switch,
    variables,
)
from .extras import Extras
from .guest import Guest, Outcome
from .kernel import Kernel
from .machine import Machine
from .streams import Streams

DEVICES = {"ferrule": "fer0", "rxe": "rxe0"}

_SETUP_SECONDS = 300
_PASSED_ON = ("FERRULE_CASE", "FERRULE_SEED")


@dataclass(frozen=True)
class Setup:
    """What to boot. `root` replaces the cached root, and brings its own ferrule.ko."""

    kernel: Kernel
    machine: Machine = Machine()
    driver: str = "ferrule"
    provider: str = "rxe"
    long: bool = False
    terminal: bool = False
    root: Path | None = None
    extras: Extras = Extras()

    @property
    def shares(self) -> list[Path]:
        """The host directories that the guest mounts, outermost first."""
        return [] if self.root else sorted({paths.CHECKOUT, *variables.shares()})


@dataclass(frozen=True)
class Job:
    """The nodes that run a script, each with the streams if any that show it, and its setting."""

    nodes: Mapping[int, Streams | None]
    environment: Mapping[str, str] = field(default_factory=dict)
    directory: Path | None = None


class Testbed:
    """The guests of a machine, driven together."""

    def __init__(self, setup: Setup, guests: Sequence[Guest]) -> None:
        self._setup = setup
        self._guests = guests
        self._parameters = ""
        self._provider = setup.provider
        self._directory = Path("/")
        # A node's part in a job may go on after its own script has ended.
        self._keep = setup.machine.nodes > 1

    def _environment(self, node: int) -> dict[str, str]:
        setup = self._setup
        common = {
            "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
            "HOME": "/root",
            "LANG": "C.UTF-8",
            "TERM": os.environ.get("TERM", "linux") if setup.terminal else "dumb",
            "PYTHONPATH": str(paths.SELFTESTS / "lib"),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONUNBUFFERED": "1",
            "FERRULE_ACCEL": machine.accelerator(setup.kernel.processor, setup.kernel.image),
            "FERRULE_BUILD": str(paths.BUILD / setup.kernel.name),
            "FERRULE_DEV": DEVICES[setup.driver],
            "FERRULE_KERNEL": "debug" if setup.kernel.name == "debug" else "default",
            "FERRULE_LINK_TYPE": provider.LINK_TYPES[self._provider],
            "FERRULE_MODULE": self._parameters,
            "FERRULE_NODE": str(node),
        }
        common |= {name: text for name in _PASSED_ON if (text := os.environ.get(name))}
        common |= cluster.ENVIRONMENT if setup.machine.nodes > 1 else {}
        return common | setup.machine.environment | ({"FERRULE_LONG": "1"} if setup.long else {})

    def run(self, script: str, timeout: float, job: Job | None = None) -> list[Outcome]:
        """Run a script in the job's guests, or in all, at once."""
        chosen = job or Job(dict.fromkeys(range(len(self._guests))))

        def on(node: int) -> Outcome:
            return self._guests[node].run(
                script,
                {**self._environment(node), **chosen.environment},
                timeout,
                directory=chosen.directory or self._directory,
                streams=chosen.nodes[node],
                keep=self._keep,
            )

        if len(chosen.nodes) == 1:
            return [on(*chosen.nodes)]
        pool = ThreadPoolExecutor(len(chosen.nodes))
        try:
            return list(pool.map(on, chosen.nodes))
        finally:
            # After an interrupt, the threads end with their guests.
            pool.shutdown(wait=False)

    def each_must(self, what: str, script: str, timeout: float = _SETUP_SECONDS) -> list[Outcome]:
        """Run a script that stops at its first error, and that must succeed in every guest."""
        outcomes = self.run(f"set -e\n{script}", timeout)
        for outcome in outcomes:
            if outcome.trouble or outcome.status:
                cause = outcome.trouble or steps.tail(outcome.kernel_log, 20)
                raise steps.Error(f"{what} failed:\n{outcome.output}{cause}")
        return outcomes

    def must(self, what: str, script: str, timeout: float = _SETUP_SECONDS) -> str:
        """The same, and return the first guest's output."""
        return self.each_must(what, script, timeout)[0].output

    def start(self) -> None:
        """Wait for the boot, mount the shares and bring the Ethernet link up."""
        setup = self._setup
        lines = ["ln -s /proc/self/fd /dev/fd"]
        lines += [f"ln -s fd/{n} /dev/std{name}" for n, name in enumerate(("in", "out", "err"))]
        lines += ["echo ferrule$FERRULE_NODE >/proc/sys/kernel/hostname"]
        if switched := setup.machine.nodes > 1:
            names = [f"192.0.2.{n + 1} {cluster.name(n)}" for n in range(setup.machine.nodes)]
            lines += [f"printf '%s\\n' '127.0.0.1 localhost' {shlex.join(names)} >/etc/hosts"]
        else:
            lines += ["printf '127.0.0.1 localhost ferrule%s\\n' $FERRULE_NODE >/etc/hosts"]
        for number, share in enumerate(setup.shares):
            # Caching is much faster, but hides edits made on the host meanwhile.
            cache = "loose" if share == paths.CHECKOUT and not setup.terminal else "mmap"
            options = f"X-mount.mkdir,trans=virtio,msize=512000,cache={cache}"
            lines += [f"mount -t 9p -o {options} share{number} {shlex.quote(str(share))}"]
        if not setup.root:
            tree = shlex.quote(str(build.module_tree(setup.kernel)))
            # The headers of Debian's kernel leave a directory of the same name.
            lines += [f"rm -rf /lib/modules; mkdir /lib/modules; ln -s {tree} /lib/modules/"]
        if setup.machine.kind == "swap":
            lines += ["mkswap -q /dev/vda; swapon /dev/vda"]
        lines += ["ip -batch - <<END", "link set lo up"]
        if setup.machine.guests == 1:
            lines += ["link add veth0 type veth peer name veth1", "link set veth1 mtu 9000 up"]
        lines += ["address add 192.0.2.$((FERRULE_NODE + 1))/24 dev $FERRULE_NETDEV"]
        lines += ["link set $FERRULE_NETDEV mtu 9000 up", "END"]
        if switched:
            lines += [cluster.start(setup.machine.nodes, dict(setup.extras.environment))]
        self.must("starting the guest", "\n".join(lines))
        if not setup.root:
            self._directory = paths.CHECKOUT

    def load(self, parameters: str = "", other_provider: str | None = None) -> None:
        """Have the driver loaded with these parameters, and its device active."""
        driver, wanted = self._setup.driver, (parameters, other_provider or self._setup.provider)
        module = "ferrule $FERRULE_MODULE" if driver == "ferrule" else "rdma_rxe"
        kind = "$FERRULE_LINK_TYPE" if driver == "ferrule" else driver
        stale = "true" if wanted != (self._parameters, self._provider) else "false"
        self._parameters, self._provider = wanted
        if self._provider == "ferrule" and not self._setup.root:
            self.must("installing libferrule", provider.installation(self._setup.kernel.processor))
        self.must(
            f"loading {driver}",
            f"""
            if {stale} && [ -e /sys/module/ferrule ]; then rmmod ferrule; fi
            port=/sys/class/infiniband/$FERRULE_DEV/ports/1
            [ ! -e $port ] || exit 0
            modprobe {module}
            rdma link add $FERRULE_DEV type {kind} netdev $FERRULE_NETDEV
            # There is no udev to do these.
            [ -e /dev/infiniband ] || modprobe ib_uverbs
            chmod 666 /dev/infiniband/*
            for _ in {{1..300}}; do
                [[ $(<$port/state) = *ACTIVE && $(<$port/gids/1) = *ffff* ]] && exit 0
                sleep 0.1
            done
            echo "$FERRULE_DEV has no active port with an IPv4 GID at index 1"
            exit 1
            """,
        )

    def finish(self) -> None:
        """Unload the driver and, where the kernel can, look for leaks."""
        if self._keep:
            self._keep = False
            self.must("ending what is left", "true")
        self.must(
            "unloading and checking for leaks",
            """
            sync
            [ ! -e /sys/module/ferrule ] || rmmod ferrule
            leaks=/sys/kernel/debug/kmemleak
            [ -e $leaks ] || exit 0
            # An object is reported once it is 5 s old and two scans have found it unchanged.
            sleep 5
            echo scan >$leaks
            echo scan >$leaks
            [ -n "$(head -c1 $leaks)" ] || exit 0
            # The module most often loads where it was, which names the addresses in the traces.
            modprobe -q ferrule || true
            head -n 200 $leaks
            exit 1
            """,
            # The guests scan at once, and may share few of the host's CPUs.
            _SETUP_SECONDS * len(self._guests),
        )


def _root(setup: Setup) -> contextlib.AbstractContextManager[Path]:
    if setup.root:
        return contextlib.nullcontext(setup.root)
    if not setup.kernel.processor.foreign:
        packages.need(*(cluster.GROUPS if setup.machine.nodes > 1 else []))
        return extras.applied(setup.extras)
    if setup.extras or setup.machine.nodes > 1:
        raise steps.Error("PACKAGES=, SETUP= and NODES= need a guest with the host's processor")
    return contextlib.nullcontext(foreign.system(setup.kernel.processor))


@contextlib.contextmanager
def _cables(of: Machine) -> Iterator[Sequence[Sequence[socket.socket]]]:
    """The ends of cables that each guest has."""
    if of.nodes > 1:
        with switch.running(of.nodes) as plugs:
            yield [[plug] for plug in plugs]
    elif of.kind == "pair":
        yield list(zip(*(socket.socketpair() for _ in range(1 + of.spare_cables)), strict=True))
    else:
        yield [[]]


@contextlib.contextmanager
def booted(setup: Setup, name: str) -> Iterator[Testbed]:
    """Boot, with the console logged under the name. The caller loads the driver."""
    with _root(setup) as root, _cables(setup.machine) as cables, contextlib.ExitStack() as stack:
        guests = [
            stack.enter_context(
                Guest(
                    setup.kernel,
                    setup.machine,
                    paths.LOGS / f"console-{name}{f'-node{node}' if plugs else ''}.log",
                    root=root,
                    shares=setup.shares,
                    node=node,
                    plugs=plugs,
                    terminal=setup.terminal and node == 0,
                )
            )
            for node, plugs in enumerate(cables)
        ]
        bed = Testbed(setup, guests)
        bed.start()
        yield bed
