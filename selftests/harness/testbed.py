# SPDX-License-Identifier: GPL-2.0
"""Guests as tests and users find them: directories shared, link up, driver loaded."""

import contextlib
import os
import shlex
import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from . import build, machine, paths, provider, steps
from .guest import Guest, Outcome
from .kernel import Kernel
from .machine import Machine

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

    @property
    def shares(self) -> list[Path]:
        """The host directories that the guest mounts, outermost first."""
        return [] if self.root else sorted({paths.CHECKOUT, *paths.shares()})


class Testbed:
    """The one guest of a machine, or the two of machine=pair, driven together."""

    def __init__(self, setup: Setup, guests: Sequence[Guest]) -> None:
        self._setup = setup
        self._guests = guests
        self._parameters = ""
        self._provider = setup.provider
        self._directory = Path("/")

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
            "FERRULE_ACCEL": machine.accelerator(setup.kernel.image),
            "FERRULE_BUILD": str(paths.BUILD / setup.kernel.name),
            "FERRULE_DEV": DEVICES[setup.driver],
            "FERRULE_KERNEL": "debug" if setup.kernel.name == "debug" else "default",
            "FERRULE_LINK_TYPE": provider.LINK_TYPES[self._provider],
            "FERRULE_MODULE": self._parameters,
            "FERRULE_NODE": str(node),
        }
        common |= {name: text for name in _PASSED_ON if (text := os.environ.get(name))}
        return common | setup.machine.environment | ({"FERRULE_LONG": "1"} if setup.long else {})

    def run(self, script: str, timeout: float, *, echo: bool = False) -> list[Outcome]:
        """Run a script in every guest at once."""

        def on(node: int) -> Outcome:
            environment = self._environment(node)
            return self._guests[node].run(
                script, environment, timeout, directory=self._directory, echo=echo
            )

        if len(self._guests) == 1:
            return [on(0)]
        with ThreadPoolExecutor() as pool:
            return list(pool.map(on, range(len(self._guests))))

    def must(self, what: str, script: str, timeout: float = _SETUP_SECONDS) -> str:
        """Run a script that stops at its first error, and return the first guest's output."""
        outcomes = self.run(f"set -e\n{script}", timeout)
        for outcome in outcomes:
            if outcome.trouble or outcome.status:
                cause = outcome.trouble or steps.tail(outcome.kernel_log, 20)
                raise steps.Error(f"{what} failed:\n{outcome.output}{cause}")
        return outcomes[0].output

    def start(self) -> None:
        """Wait for the boot, mount the shares and bring the Ethernet link up."""
        setup = self._setup
        lines = ["ln -s /proc/self/fd /dev/fd"]
        lines += [f"ln -s fd/{n} /dev/std{name}" for n, name in enumerate(("in", "out", "err"))]
        lines += ["echo ferrule$FERRULE_NODE >/proc/sys/kernel/hostname"]
        lines += ["printf '127.0.0.1 localhost ferrule%s\\n' $FERRULE_NODE >/etc/hosts"]
        for number, share in enumerate(setup.shares):
            # Caching is much faster, but hides edits made on the host meanwhile.
            cache = "loose" if share == paths.CHECKOUT and not setup.terminal else "mmap"
            options = f"X-mount.mkdir,trans=virtio,msize=512000,cache={cache}"
            lines += [f"mount -t 9p -o {options} share{number} {shlex.quote(str(share))}"]
        if not setup.root:
            tree = shlex.quote(str(build.module_tree(setup.kernel)))
            lines += [f"mkdir -p /lib/modules; ln -s {tree} /lib/modules/"]
        if setup.machine.kind == "swap":
            lines += ["mkswap -q /dev/vda; swapon /dev/vda"]
        lines += ["ip -batch - <<END", "link set lo up"]
        if setup.machine.kind != "pair":
            lines += ["link add veth0 type veth peer name veth1", "link set veth1 mtu 9000 up"]
        lines += ["address add 192.0.2.$((FERRULE_NODE + 1))/24 dev $FERRULE_NETDEV"]
        lines += ["link set $FERRULE_NETDEV mtu 9000 up", "END"]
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
            self.must("installing libferrule", provider.installation())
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
        )


@contextlib.contextmanager
def booted(setup: Setup, name: str) -> Iterator[Testbed]:
    """Boot, with the console logged under the name. The caller loads the driver."""
    cables = list(enumerate(socket.socketpair())) if setup.machine.kind == "pair" else [None]
    with contextlib.ExitStack() as stack:
        guests = [
            stack.enter_context(
                Guest(
                    setup.kernel,
                    setup.machine,
                    paths.LOGS / f"console-{name}{f'-node{cable[0]}' if cable else ''}.log",
                    root=setup.root or paths.GUEST_ROOT,
                    shares=setup.shares,
                    cable=cable,
                    terminal=setup.terminal,
                )
            )
            for cable in cables
        ]
        bed = Testbed(setup, guests)
        bed.start()
        yield bed
