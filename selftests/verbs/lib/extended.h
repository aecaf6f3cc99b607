/* SPDX-License-Identifier: GPL-2.0 */
/* Every operation through the extended posting API, the only one that has them all. */
#ifndef VERBS_EXTENDED_H
#define VERBS_EXTENDED_H

#include "selftest.h"

struct operation {
	enum ibv_wr_opcode opcode;
	struct ibv_sge local, remote;
	/* The immediate, the addend, the value to swap in or the value to write. */
	uint64_t value;
	uint64_t compare;
	/* Of a flush, which takes its length from local.length. 0 is global. */
	uint8_t placement, selectivity;
};

/* The defaults, with every operation of that transport and the right to flush. */
struct qp_options extended_options(enum ibv_qp_type type);
struct pair extended_pair(struct device *device, enum ibv_qp_type type);
void post_operation(struct endpoint *endpoint, uint64_t id, struct operation operation);
bool is_atomic(enum ibv_wr_opcode opcode);

#endif
