/* SPDX-License-Identifier: GPL-2.0 */
/* Every operation, from pair.a to pair.b, with every byte and completion checked. */
#ifndef WIRE_TRAFFIC_H
#define WIRE_TRAFFIC_H

#include "cable.h"

struct operation {
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
};

enum { OPERATIONS = 16 };
extern const struct operation operations[OPERATIONS];

/* Options under which a QP can do and serve every operation of its type. */
struct qp_options traffic_options(enum ibv_qp_type type);
/*
 * Runs a burst of requests. Messages have lengths around the path MTU and, on
 * connected QPs, of @packets packets, and lie at odd addresses.
 */
void check_operation(struct pair pair, enum ibv_wr_opcode opcode, unsigned int packets);
/* The same for a SEND, WRITE or READ, whose first message has @shortest bytes and not 0. */
void check_messages(struct pair pair, enum ibv_wr_opcode opcode, uint32_t shortest,
		    unsigned int packets);
/* A new pair of RC QPs, and a WRITE and a READ over it. */
void check_reachable(struct device *a, struct device *b);

#endif
