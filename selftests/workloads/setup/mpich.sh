#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
set -eu
mpicc.mpich -O2 -Wall -Wextra -o /usr/local/bin/all-to-all "$1"
