// SPDX-License-Identifier: GPL-2.0
/* Shims for net. */
