// SPDX-License-Identifier: GPL-2.0
/* Finds the rings behind verbs objects, and posts to them directly. */
#include <malloc.h>
#include <rdma/ib_user_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "rings.h"

/*
 * The provider's structures are private, but each starts with the public one
 * and holds pointers to its mappings of the device. Returns the nth of those.
 */
static struct ring ring_behind(void *object, int nth)
{
	char *maps = read_text("/proc/self/maps");
	void **words = object;

	for (size_t i = 0; i < malloc_usable_size(object) / sizeof(*words); i++) {
		struct rxe_queue_buf *shared = words[i];
		char start[32], *line, *rest;
		uintptr_t end;

		snprintf(start, sizeof(start), "\n%lx-", (uintptr_t)shared);
		line = strstr(maps, start);
		if (!line)
			continue;
		end = strtoul(line + strlen(start), &rest, 16);
		if (!memmem(rest, strcspn(rest, "\n"), "uverbs", 6) || nth--)
			continue;
		free(maps);
		return (struct ring){
			.shared = shared,
			.map_length = end - (uintptr_t)shared,
			.entry_size = (size_t)1 << shared->log2_elem_size,
			.mask = shared->index_mask,
		};
	}
	FAIL("the provider's object points to no ring");
}

struct rings rings_of(const struct endpoint *endpoint)
{
	struct ibv_srq *srq = endpoint->options.srq;
	struct rings rings = {
		.send = ring_behind(endpoint->qp, srq ? 0 : 1),
		.recv = ring_behind(srq ? (void *)srq : endpoint->qp, 0),
		.send_cq = ring_behind(endpoint->send_cq, 0),
		.recv_cq = ring_behind(endpoint->recv_cq, 0),
	};

	/* With the few SGEs that these tests ask for, this tells the two apart. */
	CHECK_GE(rings.send.entry_size, sizeof(struct rxe_send_wqe));
	CHECK_LE(rings.recv.entry_size, sizeof(struct rxe_send_wqe));
	return rings;
}

void *ring_entry(const struct ring *ring, uint32_t index)
{
	return ring->shared->data + (index & ring->mask) * ring->entry_size;
}

void *ring_next(const struct ring *ring)
{
	return ring_entry(ring, ring->shared->producer_index);
}

void ring_publish(const struct ring *ring)
{
	uint32_t *producer = &ring->shared->producer_index;

	__atomic_store_n(producer, (*producer + 1) & ring->mask, __ATOMIC_RELEASE);
}

int ring_doorbell(const struct endpoint *endpoint)
{
	struct ib_uverbs_post_send_resp response;
	struct ib_uverbs_post_send body = {
		.response = (uintptr_t)&response,
		.qp_handle = endpoint->qp->handle,
		.wqe_size = sizeof(struct ib_uverbs_send_wr),
	};
	struct ib_uverbs_cmd_hdr header = {
		.command = IB_USER_VERBS_CMD_POST_SEND,
		.in_words = (sizeof(header) + sizeof(body)) / 4,
		.out_words = sizeof(response) / 4,
	};
	uint8_t command[sizeof(header) + sizeof(body)];

	memcpy(mempcpy(command, &header, sizeof(header)), &body, sizeof(body));
	return write(endpoint->qp->context->cmd_fd, command, sizeof(command)) < 0 ? errno : 0;
}
