# SPDX-License-Identifier: GPL-2.0
"""Building the manual and the abstraction layer's rustdoc. Any warning is an error."""

from . import build, packages, paths, steps
from .kernel import Kernel

OUT = paths.BUILD / "docs"


def manual() -> None:
    """Sphinx, into build/docs/manual."""
    packages.need("docs")
    options = ["-q", "-E", "-W", "--keep-going", "-d", OUT / "doctrees"]
    command = ["python3", "-B", "-m", "sphinx", *options, "Documentation", OUT / "manual"]
    steps.step("building the manual", command, paths.LOGS / "docs-manual.log")


def rustdoc(kernel: Kernel) -> None:
    """rustdoc, into build/docs/rust."""
    build.module(kernel)
    out = build.directory(kernel)
    # Kbuild has no rustdoc rule for external modules, but it saves how it ran rustc.
    words = build.rustc_command(out, "rdma")
    words[words.index("rustc")] = "rustdoc"
    words = [word for word in words if not word.startswith("--remap-path")]
    # A type's invariants are about its private parts, and name them.
    words += ["-Dwarnings", "-Arustdoc::private_intra_doc_links"]
    command = ["env", "RUSTC_BOOTSTRAP=1", *words, "-o", OUT / "rust"]
    steps.step("running rustdoc", command, paths.LOGS / "docs-rustdoc.log", cwd=out)
