/* SPDX-License-Identifier: GPL-2.0 */
/* The whole library of the C selftests, in one include. */
#ifndef SELFTEST_H
#define SELFTEST_H

#include "buffer.h"
#include "device.h"
#include "ktap.h"
#include "qp.h"
#include "stall.h"
#include "work.h"

#endif
