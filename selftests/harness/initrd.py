# SPDX-License-Identifier: GPL-2.0
"""An initrd, for a kernel that needs modules to mount the guest's root."""

import re
import shutil
import tempfile
from pathlib import Path

from . import steps
from .kernel import Kernel

# Those that init.sh needs and, as there is no udev, those of the guest's devices.
_MODULES = "virtio_pci 9pnet_virtio 9p overlay configfs virtio_console virtio_net".split()
_SCRIPT = """#!/busybox sh
for module in /*.ko; do /busybox insmod "$module"; done
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 /dev/root /root
exec /busybox switch_root /root /mnt/init.sh
"""


def write(kernel: Kernel) -> None:
    """Index the kernel's modules, which are not compressed, and give it an initrd if need be."""
    steps.output("depmod", "-b", kernel.entry, kernel.modules.name)
    which = ["-d", kernel.entry, "-S", kernel.modules.name, "--show-depends", "-a", *_MODULES]
    modules = re.findall(r"^insmod (\S+)", steps.output("modprobe", *which), re.M)
    initrd = kernel.entry / "initrd"
    initrd.unlink(missing_ok=True)
    if not modules:
        return
    with tempfile.TemporaryDirectory() as name:
        files = Path(name)
        (files / "root").mkdir()
        for number, module in enumerate(dict.fromkeys(modules)):
            shutil.copy(module, files / f"{number:02}.ko")
        shutil.copy("/usr/bin/busybox", files)
        (files / "init").write_text(_SCRIPT)
        (files / "init").chmod(0o755)
        steps.output("sh", "-c", 'find . | cpio -o -H newc >"$1"', "sh", initrd, cwd=files)
