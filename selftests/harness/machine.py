# SPDX-License-Identifier: GPL-2.0
"""The virtual machines: QEMU's arguments, and the choice of accelerator."""

import contextlib
import functools
import os
import platform
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import kernel, paths, steps

MACHINES = ("plain", "iommu", "iommu-ats", "swap", "pair")

_QEMU = ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot", "-M", "q35"]
_ACCELERATORS = {
    "kvm": ["-accel", "kvm", "-cpu", "host"],
    # With ERMS and FSRM the kernel copies by "rep movsb", which emulates three times slower.
    "tcg": ["-accel", "tcg,thread=multi", "-cpu", "max,la57=off,erms=off,fsrm=off"],
}
_KVM_PROBE_SECONDS = 15
_SWAP_BYTES = 4 << 30

_BOOT = [
    "console=ttyS0 loglevel=5 printk.devkmsg=on oops=panic panic=-1",
    "root=/dev/root rootfstype=9p rootflags=trans=virtio,cache=loose,msize=512000 ro",
    "init=/mnt/init.sh kunit.enable=1 kunit.autorun=0",
    # A busy host stops a guest's CPUs for long enough to upset the usual limits.
    "no_timer_check tsc=reliable watchdog_thresh=30 rcupdate.rcu_cpu_stall_timeout=60",
]


@dataclass(frozen=True)
class Machine:
    """The virtual hardware, and extra kernel parameters."""

    kind: str = "plain"
    boot: str = ""

    @property
    def environment(self) -> dict[str, str]:
        """What programs in the guest are told about it."""
        pci = {"FERRULE_PCI": "0000:01:00.0"} if self.kind.startswith("iommu") else {}
        pci |= {"FERRULE_PCI_ATS": "1"} if self.kind == "iommu-ats" else {}
        return pci | {"FERRULE_NETDEV": "eth0" if self.kind == "pair" else "veth0"}

    def command(self, booted: kernel.Kernel, scratch: Path) -> list[str]:
        """QEMU with everything but its shares and its channels to the host."""
        memory = os.environ.get("FERRULE_MEMORY") or "3G"
        boot = [*_BOOT, self.boot]
        devices: list[str] = []
        if self.kind.startswith("iommu"):
            boot.append("intel_iommu=on")
            ats = "on" if self.kind == "iommu-ats" else "off"
            # Only a function behind a port is PCI Express, and so can have ATS.
            devices += ["-device", "intel-iommu,device-iotlb=on"]
            devices += ["-device", "pcie-root-port,id=bridge,chassis=1"]
            devices += ["-device", f"virtio-rng-pci,bus=bridge,iommu_platform=on,ats={ats}"]
        elif self.kind == "swap":
            memory = "768M" if booted.name == "debug" else "256M"
            with (scratch / "swap").open("w") as disk:
                disk.truncate(_SWAP_BYTES)
            devices += ["-drive", f"file={scratch}/swap,format=raw,if=virtio,cache=unsafe"]
        if (booted.entry / "initrd").exists():
            devices += ["-initrd", str(booted.entry / "initrd")]
        return [
            *_QEMU,
            *_ACCELERATORS[accelerator(booted.image)],
            *("-smp", os.environ.get("FERRULE_CPUS") or "2", "-m", memory),
            *("-kernel", str(booted.image), "-append", " ".join(boot)),
            *devices,
        ]


def _kvm_boots(image: Path) -> bool:
    # With no root to mount, a kernel that got all the way panics, and QEMU exits.
    command = [*_QEMU, *_ACCELERATORS["kvm"], "-smp", "2", "-m", "1G", "-serial", "stdio"]
    command += ["-kernel", str(image), "-append", "console=ttyS0 quiet panic=-1"]
    with contextlib.suppress(subprocess.TimeoutExpired):
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_KVM_PROBE_SECONDS,
            check=False,
        )
        return b"Unable to mount root" in done.stdout
    return False


@functools.cache
def accelerator(image: Path) -> str:
    """KVM where a guest really boots under it, which an openable /dev/kvm does not prove."""
    if chosen := os.environ.get("FERRULE_ACCEL"):
        if chosen not in _ACCELERATORS:
            raise steps.Error(f"ACCEL={chosen} is neither kvm nor tcg")
        return chosen
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "tcg"
    key = steps.digest(platform.node(), platform.release(), kernel.versions("qemu-system-x86"))
    answer = paths.CACHE / f"accelerator-{key}"
    with steps.locked(answer):
        if not answer.exists():
            steps.say("trying KVM")
            answer.write_text("kvm" if _kvm_boots(image) else "tcg")
        return answer.read_text()
