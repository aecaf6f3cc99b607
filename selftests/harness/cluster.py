# SPDX-License-Identifier: GPL-2.0
"""NODES=n: what lets ssh and mpirun reach every guest by its name."""

import shlex
import tempfile
from collections.abc import Iterable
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


def start(nodes: int, forwarded: Iterable[str]) -> str:
    """The script that starts sshd, with one new key for every host and for root.

    A command that ssh runs gets the variables named in `forwarded`.
    """
    with tempfile.TemporaryDirectory() as directory:
        key = Path(directory, "key")
        steps.output("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        private, public = key.read_text(), key.with_suffix(".pub").read_text()
    files = {
        f"{_FILES}/key": private,
        f"{_FILES}/authorized": public,
        f"{_FILES}/hosts": "".join(f"{name(node)}\n" for node in range(nodes)),
        f"{_FILES}/sshd": f"HostKey {_FILES}/key\nAuthorizedKeysFile {_FILES}/authorized\n"
        "AcceptEnv *\nMaxStartups 100\nSubsystem sftp internal-sftp\n",
        "/etc/ssh/ssh_known_hosts": f"* {public}",
        "/etc/ssh/ssh_config": f"IdentityFile {_FILES}/key\nSendEnv {' '.join(forwarded)}\n"
        # The default, with ML-KEM, is slow to emulate.
        "KexAlgorithms curve25519-sha256\n",
    }
    lines = [f"mkdir -p {_FILES} /run/sshd", "umask 077"]
    lines += [f"printf %s {shlex.quote(text)} >{path}" for path, text in files.items()]
    lines += [f'umask 022; /usr/sbin/sshd -f {_FILES}/sshd -o "SetEnv FERRULE_NODE=$FERRULE_NODE"']
    # As the script's last command it would be a child of process 1, and not go to the background.
    return "\n".join([*lines, "true"])
