/* SPDX-License-Identifier: GPL-2.0 */
/* This process's own queues, reached without the provider's checks. */
#ifndef VERBS_RINGS_H
#define VERBS_RINGS_H

#include <rdma/ferrule-abi.h>
#include <rdma/rdma_user_rxe.h>

#include "selftest.h"

/*
 * The geometry is kept here because a test may overwrite the ring's header,
 * which is alike in both ABIs.
 */
struct ring {
	struct rxe_queue_buf *shared;
	size_t map_length;
	size_t entry_size;
	uint32_t mask;
};

struct rings {
	struct ring send, recv, send_cq, recv_cq;
};

/* For a QP with an SRQ, recv is the SRQ's ring. */
struct rings rings_of(const struct endpoint *endpoint);
void *ring_entry(const struct ring *ring, uint32_t index);
/* The entry that ring_publish() will hand to the driver. */
void *ring_next(const struct ring *ring);
void ring_publish(const struct ring *ring);
/* These put a request in the next entry, translated from rxe's form if the ABI is the other. */
void *ring_store_send(const struct ring *ring, const struct rxe_send_wqe *request);
void *ring_store_recv(const struct ring *ring, const struct rxe_recv_wqe *request);
/* Returns 0 or an errno. */
int ring_doorbell(const struct endpoint *endpoint);

#endif
