/* SPDX-License-Identifier: GPL-2.0 */
/* The programs of bin/mistakes, which break the rules that the layer applies. */
#ifndef SELFTEST_MISTAKES_H
#define SELFTEST_MISTAKES_H

#include <rdma/rdma_cma.h>
#include <stdio.h>

#include "scene.h"

/* Makes the call that a finding must blame, and tells the test where that is. */
#define BLAME(call) (dprintf(1, "blame %s:%d\n", __FILE_NAME__, __LINE__), (call))

extern const struct program request_mistakes[], teardown_mistakes[], event_mistakes[];
extern const struct program extended_mistakes[];
/* These need libferrule. */
extern const struct program xrc_mistakes[], offload_mistakes[];
/* These need the stock provider: libferrule removes a destroyed queue pair's completions. */
extern const struct program stock_mistakes[];
/* These get a scene with nothing but its @bug. */
extern const struct program cm_mistakes[];

struct rdma_cm_event *next_event(struct rdma_cm_id *id);
/* Connects to a listener of its own. Returns the server's id, which has yet to answer. */
struct rdma_cm_id *dial(struct rdma_cm_id **client);

#endif
