# SPDX-License-Identifier: GPL-2.0
"""NODES=n: what lets ssh and mpirun reach every guest by its name."""

import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path

from . import steps

GROUPS = ("ssh", "mpi")

_FILES = "/run/cluster"

ENVIRONMENT = {
    "HYDRA_HOST_FILE": f"{_FILES}/hosts",
    "PRTE_MCA_prte_default_hostfile": f"{_FILES}/hosts",
    "PRTE_MCA_rmaps_default_mapping_policy": "node:oversubscribe",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    # By default Open MPI uses UCX only on mlx5 devices, and UCX prefers TCP to a slow adapter.
    "OMPI_MCA_pml_ucx_tls": "any",
    "OMPI_MCA_pml_ucx_devices": "any",
    "UCX_TLS": "^tcp",
}


def name(node: int) -> str:
    """A guest's host name."""
    return f"ferrule{node}"


def start(nodes: int, variables: Mapping[str, str]) -> str:
    """The script that starts an ssh server, with one new key for every host and for root.

    A command that ssh runs gets the script's own environment, and `variables`. The server is
    Dropbear, because OpenSSH's needs a kernel with seccomp.
    """
    with tempfile.TemporaryDirectory() as directory:
        key = Path(directory, "key")
        steps.output("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        private, public = key.read_text(), key.with_suffix(".pub").read_text()
    files = {
        f"{_FILES}/key": private,
        f"{_FILES}/authorized_keys": public,
        f"{_FILES}/hosts": "".join(f"{name(node)}\n" for node in range(nodes)),
        "/etc/ssh/ssh_known_hosts": f"* {public}",
        "/etc/ssh/ssh_config": f"IdentityFile {_FILES}/key\n"
        # The default, with ML-KEM, is slow to emulate.
        "KexAlgorithms curve25519-sha256\n",
    }
    given = shlex.join(f"{variable}={value}" for variable, value in variables.items())
    session = f'. {_FILES}/environment; eval "${{SSH_ORIGINAL_COMMAND:-exec bash}}"'
    lines = [f"mkdir -p {_FILES}", "umask 077"]
    lines += [f"printf %s {shlex.quote(text)} >{path}" for path, text in files.items()]
    lines += [
        f"env {given} /bin/bash -c 'export -n PWD OLDPWD SHLVL; export -p' >{_FILES}/environment",
        f"dropbearconvert openssh dropbear {_FILES}/key {_FILES}/host",
        f"umask 022; dropbear -s -r {_FILES}/host -D {_FILES} -c {shlex.quote(session)}",
    ]
    # As the script's last command it would be a child of process 1, and not go to the background.
    return "\n".join([*lines, "true"])
