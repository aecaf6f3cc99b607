#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Open MPI with two ranks, over UCX and over libfabric, with every byte checked.

ferrule-run: timeout=400
ferrule-run: module="local_copy=0" timeout=400 only=full
ferrule-run: module="check=1" timeout=800 only=full
ferrule-run: module="check=1 local_copy=0" timeout=800 only=full
"""

from functools import partial
from pathlib import Path

import ktap
from commands import run
from settings import DEVICE, LONG

from lib import traffic, ucp

PROGRAM = Path(__file__).parent / "bin/ranks.py"
SIZES = (1, 200, 4097, 70001, (1 << 20) + 1)
ROUNDS = 8 if LONG else 2


def over_ucx(transport, on_demand):
    return ucp.environment(transport, on_demand) | {
        "OMPI_MCA_pml": "ucx",
        # By default Open MPI uses UCX only on mlx5 devices.
        "OMPI_MCA_pml_ucx_tls": "any",
        "OMPI_MCA_pml_ucx_devices": "any",
    }


def over_libfabric(on_demand):
    return {
        "OMPI_MCA_pml": "cm",
        "OMPI_MCA_mtl": "ofi",
        "OMPI_MCA_mtl_ofi_provider_include": "verbs;ofi_rxm",
        "FI_VERBS_DEVICE_NAME": DEVICE,
        "FI_VERBS_USE_ODP": str(int(on_demand)),
    }


def ranks(settings, on_demand):
    env = settings(on_demand) | {
        "OMPI_MCA_btl": "self",
        "HWLOC_COMPONENTS": "-opencl,-levelzero,-gl,-rsmi",
    }
    command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", 2, PROGRAM, ROUNDS, *SIZES]
    size = ROUNDS * sum(SIZES)
    known = ucp.LATE_DATAGRAM if "UCX_TLS" in env else None
    with traffic.carried(2 * size, on_demand=on_demand, known=known):
        output = run(command, env=env, timeout=300)
    for rank in range(2):
        ktap.contains(output, f"rank {rank} verified {size} bytes")


cases = [("ucx_rc_verbs_odp", partial(ranks, partial(over_ucx, "rc_verbs"), True))]
if LONG:
    cases += [
        ("ucx_rc_verbs_pinned", partial(ranks, partial(over_ucx, "rc_verbs"), False)),
        ("ucx_ud_verbs_pinned", partial(ranks, partial(over_ucx, "ud_verbs"), False)),
        ("ucx_ud_verbs_odp", partial(ranks, partial(over_ucx, "ud_verbs"), True)),
        ("libfabric_pinned", partial(ranks, over_libfabric, False)),
        ("libfabric_odp", partial(ranks, over_libfabric, True)),
    ]
ktap.main(cases)
