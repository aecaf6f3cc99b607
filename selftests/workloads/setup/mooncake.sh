#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Mooncake's wheels that need no CUDA end at Python 3.13.
set -eu
python3.13 -m pip install --break-system-packages --no-deps --no-cache-dir \
	mooncake-transfer-engine-non-cuda==0.3.13.post1
