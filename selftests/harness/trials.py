# SPDX-License-Identifier: GPL-2.0
"""TESTS=trials: tools/ferrule and make, typed as a user would, down to a booted guest."""

import contextlib
import hashlib
import os
import random
import re
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from . import kernel_built, overlay, packages, paths, sandbox, source, steps
from .results import Report
from .selfcheck_options import COMMAND, expect

_PINGPONG = """
pingpong="ibv_rc_pingpong -d fer0 -g 1 -c -s 10000 -n 50"
$pingpong >/dev/null &
until ss -Hltn sport 18515 | grep -q .; do kill -0 $! || exit; sleep 0.1; done
$pingpong 192.0.2.1 && wait $!
"""
_PINGPONG_BYTES = 2 * 50 * 10000
_WORDS = ["", "a b", "$HOME `id` 'x' \"y\" \\", "--help", "--", "*", "two\nlines", "é\udcff"]
_KEPT = ("FERRULE_CACHE", "FERRULE_MIRROR", "FERRULE_ACCEL")


def _typed(
    *words: object, status: int = 0, cwd: Path = paths.CHECKOUT, stdin: bytes = b""
) -> tuple[str, str]:
    """Run a command that must have this status, and return its two streams."""
    environment = {n: v for n, v in os.environ.items() if n in _KEPT or not n.startswith("FERRULE")}
    command = [str(word) for word in words]
    done = subprocess.run(command, cwd=cwd, env=environment, input=stdin, capture_output=True)
    out, err = os.fsdecode(done.stdout), done.stderr.decode(errors="replace")
    if done.returncode != status:
        said = done.stdout.decode(errors="replace") + err
        raise steps.Error(f"{command[:4]} ended with {done.returncode}, not {status}:\n{said}")
    return out, err


def _says(text: str, part: str) -> None:
    if part not in text:
        raise steps.Error(f"{part!r} is missing from:\n{text}")


def _moved(said: str) -> int:
    return int(re.findall(r"(\d+) bytes went through RDMA", said)[0])


@contextlib.contextmanager
def _directory(name: str = "a dir, of 'mine'") -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=paths.CACHE, prefix="trial-") as scratch:
        Path(scratch, name).mkdir()
        yield Path(scratch, name)


def _command() -> None:
    """Arguments, input, directory, shares and variables arrive, and the status comes back."""
    data = random.Random(1).randbytes(1 << 20)
    script = 'printf "%s\\0" "$@" "$GIVEN" "$PWD"; sha256sum; cp "$OTHER/file" copy; exit 42'
    with _directory() as here, _directory() as other:
        (other / "file").write_text("shared")
        options = ["-k", "default", "-s", other, "-e", f"OTHER={other}", "-e", "GIVEN"]
        command = [COMMAND, "run", *options, "--", "sh", "-c", script, "sh", *_WORDS]
        out, _ = _typed("env", f"GIVEN={_WORDS[2]}", *command, status=42, cwd=here, stdin=data)
        digest = f"{hashlib.sha256(data).hexdigest()}  -\n"
        expect(out.split("\0"), [*_WORDS, _WORDS[2], str(here), digest], "the program")
        expect((here / "copy").read_text(), "shared", "the copy")


def _bytes() -> None:
    """A run that moved too little fails, and one that moved enough does not."""
    run = ["make", "-s", "run", f"CMD={_PINGPONG}", f"MIN_BYTES={_PINGPONG_BYTES}"]
    expect(_moved(_typed(*run)[1]), _PINGPONG_BYTES, "the count of bytes")
    _, said = _typed(COMMAND, "run", "-k", "default", "--require-rdma", "--", "true", status=1)
    expect(_moved(said), 0, "the count of bytes")


def _extras() -> None:
    """Packages and set-up reach the guest, are cached, and leave the shared root alone."""
    before = set(paths.CACHE.glob("layer-*-*"))
    with _directory() as here:
        script = here / "setup.sh"
        options = ["-p", "hello", "--setup", "sh setup.sh", "--", "sh", "-c", "cat /opt/greeting"]
        for text, goal, runs in (("one", "tool", 1), ("one", "run", 1), ("two", "tool", 2)):
            script.write_text(f"hello -g {text} >/opt/greeting; echo >>runs")
            kernel = ["-k", "default"] if goal == "run" else []
            expect(_typed(COMMAND, goal, *kernel, *options, cwd=here)[0], f"{text}\n", goal)
            expect((here / "runs").read_text(), "\n" * runs, "the set-ups so far")
        steps_given = ["--setup", "false && true", "--setup", f"echo {uuid.uuid4()}"]
        failing = [COMMAND, "tool", *steps_given, "--", "true"]
        for _ in range(2):
            _says(_typed(*failing, status=125, cwd=here)[1], "running SETUP failed")
    expect(Path("/opt/greeting").exists() or "hello" in packages.installed(), False, "the root")
    for layer in set(paths.CACHE.glob("layer-*-*")) - before:
        if (layer / "opt/greeting").exists():
            shutil.rmtree(layer)


def _nodes() -> None:
    """Each node runs the command under its label, and reaches the next by name."""
    script = "ssh ferrule$(((FERRULE_NODE + 1) % FERRULE_NODES)) 'echo $HOSTNAME $FERRULE_NODE $A'"
    out, _ = _typed("make", "-s", "run", "NODES=3", "ENV=A='b c'", f"CMD={script}")
    expected = [f"[ferrule{n}] ferrule{(n + 1) % 3} {(n + 1) % 3} b c" for n in range(3)]
    expect(sorted(out.splitlines()), expected, "three nodes")


def _mpirun() -> None:
    """With no option but the count, ranks spread over the nodes and talk by RDMA."""
    program = ["mpirun", "-n", "2", "selftests/workloads/bin/ranks.py", "1", 1 << 20]
    out, said = _typed(COMMAND, "run", "-n", "2", "--on", "0", "--", *program)
    _says(out, f"rank 1 verified {1 << 20} bytes")
    expect(_moved(said) >= 2 << 20, True, f"enough bytes in {said}")


def _demo() -> None:
    """The demo runs on Debian's kernel, which has what applications expect."""
    _says(_typed("make", "-s", "demo")[0], "buffer-changed")
    script = "uname -r; ls -d /sys/devices/system/node/node0 /proc/sys/kernel/io_uring_disabled"
    script += "; unshare -Ur true; ip link add br0 type bridge; modprobe nf_tables"
    _says(_typed(COMMAND, "run", "--", "sh", "-ec", script)[0], "+deb")


def _other_compiler() -> None:
    """A rustc that did not build Debian's kernel is named, and our own kernel takes its place."""
    script = "from harness import kernels; print(kernels.ensure('debian').name)"
    with _directory() as here:
        (here / "rustc").write_text("#!/bin/sh\necho rustc 9.9.9\n")
        (here / "rustc").chmod(0o755)
        kernel_built.ensure("default")
        out, said = _typed("env", f"PATH={here}:{os.environ['PATH']}", "python3", "-Bc", script)
    expect(out, "default\n", "the kernel")
    _says(said, "but now has rustc 9.9.9")


def _tree() -> None:
    """A build tree boots, with the module built by the compiler that the user has."""
    built = kernel_built.ensure("default")
    script = f"uname -r; {_PINGPONG}"
    out, _ = _typed(COMMAND, "run", "-k", built.tree, "--require-rdma", "--", "bash", "-c", script)
    _says(out, f"{built.modules.name}\n")


def _second_clone() -> None:
    """Another copy of what has been built compiles nothing."""
    _typed("make", "-s", "run", "CMD=true")
    with _directory("clone") as clone:
        ignore = shutil.ignore_patterns("build", ".git")
        shutil.copytree(paths.CHECKOUT, clone, ignore=ignore, dirs_exist_ok=True)
        _typed(
            "make", "-s", "run", f"CMD=test -x $FERRULE_BUILD/odp/cold && {_PINGPONG}", cwd=clone
        )
        expect([*clone.glob("build/logs/build-*")], [], "the logs of builds")


def _bundle() -> None:
    """A bundle runs elsewhere, with its packages, and with no network, cache or compiler."""
    with _directory() as here:
        _typed(COMMAND, "bundle", "-p", "hello", "-o", "made.tar.gz", cwd=here)
        _typed("tar", "-xf", "made.tar.gz", cwd=here)
        expect([*here.glob("*/root/usr/bin/*cc")], [], "its compilers")
        (here / "bin").mkdir()
        for program in ("env", "mount", "python3", "true", "unshare"):
            (here / "bin" / program).symlink_to(f"/usr/bin/{program}")
        alone = ["unshare", "--net", "env", "-i", f"PATH={here}/bin", "ferrule-bundle/ferrule"]
        options = ["--provider", "ferrule", "--check", "--require-rdma"]
        out, _ = _typed(
            *alone, "run", *options, "--", "bash", "-c", f"hello; {_PINGPONG}", cwd=here
        )
        _says(out, "Hello, world!")
        _says(
            _typed(*alone, "run", "-p", "gdb", "--", "true", status=125, cwd=here)[1], "making it"
        )


def _moved_on() -> None:
    """With the first series hidden, and the next in the archive, Debian's next kernel is used."""
    first, later = source.SERIES[:2]
    hide = f"""
        dpkg --purge linux-source-{first}
        printf 'Package: /^linux-.*{first}/\\nPin: version *\\nPin-Priority: -1\\n' \\
            >/etc/apt/preferences.d/hidden
        sed -n -E '1s/ \\S+ main.*/ experimental main/p' /etc/apt/sources.list \\
            >/etc/apt/sources.list.d/next.list
        export FERRULE_KERNEL=debian FERRULE_MIN_BYTES=1 FERRULE_CMD="$1"
        exec python3 -B -m harness.cli run
    """
    with overlay.mounted() as system:
        program = ["sh", "-ec", hide, "sh", f"echo booted $(uname -r); {_PINGPONG}"]
        _says(_typed(*sandbox.command(system, program))[0], f"booted {later}")


QUICK: dict[str, Callable[[], None]] = {
    "command": _command,
    "bytes": _bytes,
    "extras": _extras,
    "nodes": _nodes,
}
EVERY = QUICK | {
    "second-clone": _second_clone,
    "demo": _demo,
    "mpirun": _mpirun,
    "other-compiler": _other_compiler,
    "tree": _tree,
    "bundle": _bundle,
    "moved-on": _moved_on,
}


def run(names: Sequence[str], full: bool, report: Report) -> None:
    """Run the trials that TESTS= names as trials/NAME, or else the quick ones, or all."""
    chosen = [name.removeprefix("trials/") for name in names if name.startswith("trials/")]
    for name in chosen or (EVERY if full else QUICK):
        report.attempt_once(f"trials/{name}", EVERY[name])
