/* SPDX-License-Identifier: GPL-2.0 */
/* A connection through the RDMA CM between two network namespaces. */
#ifndef WIRE_CM_H
#define WIRE_CM_H

#include "cable.h"

struct place {
	const char *namespace, *address;
};

/* Connects, sends a message and disconnects. Leaves the process in the client's namespace. */
void check_cm(struct place server, struct place client);

#endif
