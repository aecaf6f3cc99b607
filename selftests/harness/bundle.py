# SPDX-License-Identifier: GPL-2.0
"""One relocatable archive that runs guests with no compiler, no Debian host and no network.

It is laid out as a checkout is, with only what running needs, and beside that:
bundle.json, kernel/ (an entry with ferrule.ko among its modules) and root/.
"""

import json
import shutil
import tempfile
from pathlib import Path

from . import architecture, build, extras, host, packages, paths, provider, root, steps
from .kernel import Kernel

NAME = "ferrule-bundle"

_FILES = (
    "LICENSES selftests/harness selftests/lib tools/card tools/ferrule tools/findings"
).split()
_UNUSED = ("dev/*", "usr/share/locale/*", "var/cache/apt/*", "var/lib/apt/lists/*", "var/log/*")


def _kernel(booted: Kernel, entry: Path) -> None:
    modules = entry / "lib/modules" / booted.modules.name
    links = shutil.ignore_patterns("build", "source")
    shutil.copytree(build.module_tree(booted), modules, ignore=links)
    shutil.copy(booted.image, entry / "vmlinuz")
    if (booted.entry / "initrd").exists():
        shutil.copy(booted.entry / "initrd", entry)


def _root(system: Path, groups: list[str]) -> None:
    asked = extras.asked()
    packages.add(["mmdebstrap"])
    root.bootstrap(system)
    steps.say("installing into it")
    every = packages.groups()
    packages.install(
        system, [*(name for group in groups for name in every[group]), *asked.packages]
    )
    # For the part that is no package.
    packages.need(*groups, system=system)
    steps.output("cp", "-r", f"{provider.build(architecture.host())}/.", system)
    preload = ["make", "-C", paths.CHECKOUT / "tools/preload", f"O={system}/tmp"]
    steps.output(*preload, f"DESTDIR={system}", "install")
    steps.output("ldconfig", "-r", system)
    if asked.setup:
        extras.run_setup(asked, system)


def make(booted: Kernel, groups: list[str], output: Path) -> None:
    """Write the archive, for a kernel whose module has been built."""
    if booted.processor.foreign:
        raise steps.Error(f"a bundle for {booted.processor.name} is made on such a machine")
    with tempfile.TemporaryDirectory(dir=paths.CACHE, prefix="bundle-") as scratch:
        top = Path(scratch, NAME)
        top.mkdir()
        steps.output("cp", "-r", "--parents", *_FILES, top, cwd=paths.CHECKOUT)
        (top / "ferrule").symlink_to("tools/ferrule")
        _kernel(booted, top / "kernel")
        _root(Path(scratch, "root"), groups)
        Path(scratch, "root").rename(top / "root")
        manifest = {
            "version": host.BUNDLE_VERSION,
            "architecture": booted.processor.name,
            "kernel": booted.modules.name,
        }
        (top / paths.MANIFEST.name).write_text(json.dumps(manifest, indent=2) + "\n")

        # Whoever unpacks it owns it all, so nothing in it may lend that user's rights to another.
        options = ["--owner=0", "--group=0", "--mode=u+rw,ug-s,o-w"]
        options += [f"--exclude={NAME}/root/{pattern}" for pattern in _UNUSED]
        partial = Path(scratch, "archive")
        command = ["tar", "-C", scratch, *options, "-czf", partial, NAME]
        steps.step("packing the bundle", command, paths.LOGS / "bundle.log")
        shutil.move(partial, output)
    steps.say(f"wrote {output}, {output.stat().st_size >> 20} MiB")
