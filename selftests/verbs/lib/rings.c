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
		.send_cq = ring_behind(endpoint->send_cq, 0),
		.recv_cq = ring_behind(endpoint->recv_cq, 0),
	};

	if (endpoint->options.type != IBV_QPT_XRC_SEND)
		rings.recv = ring_behind(srq ? (void *)srq : endpoint->qp, !srq && own_provider());
	if (endpoint->options.type == IBV_QPT_XRC_RECV)
		return rings;
	rings.send = ring_behind(endpoint->qp, !srq && !own_provider());
	/* With the few SGEs that these tests ask for, this tells the two apart. */
	CHECK_GE(rings.send.entry_size,
		 own_provider() ? sizeof(struct ferrule_send_wqe) : sizeof(struct rxe_send_wqe));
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

static struct ferrule_send_wqe translate(const struct rxe_send_wqe *request)
{
	const struct rxe_send_wr *wr = &request->wr;
	bool is_inline = wr->send_flags & IBV_SEND_INLINE;
	struct ferrule_send_wqe wqe = {
		.opcode = wr->opcode,
		.flags = wr->send_flags,
		.count = is_inline ? request->dma.length : request->dma.num_sge,
		.addr = wr->wr.rdma.remote_addr,
		.key = wr->wr.rdma.rkey,
		.invalidate_rkey = wr->ex.invalidate_rkey,
	};

	if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wqe.key = wr->wr.atomic.rkey;
		wqe.atomic.compare_add = wr->wr.atomic.compare_add;
	} else if (wr->opcode == IBV_WR_FLUSH) {
		wqe.key = wr->wr.flush.rkey;
		wqe.flush = (typeof(wqe.flush)){
			request->dma.length, wr->wr.flush.type, wr->wr.flush.level
		};
	} else if (wr->opcode == IBV_WR_BIND_MW) {
		wqe.key = wr->wr.mw.rkey;
		wqe.target = wr->wr.mw.access;
		wqe.bind = (typeof(wqe.bind)){
			wr->wr.mw.length, wr->wr.mw.mr_lkey, wr->wr.mw.mw_rkey
		};
	} else if (wr->wr.ud.ah_num) {
		wqe.addr = wr->wr.ud.ah_num;
		wqe.target = wr->wr.ud.remote_qpn;
		wqe.key = wr->wr.ud.remote_qkey;
	}
	return wqe;
}

static void *store(const struct ring *ring, const void *header, size_t size,
		   const struct rxe_dma_info *dma)
{
	void *entry = ring_next(ring);

	memcpy(mempcpy(entry, header, size), dma->sge, dma->num_sge * sizeof(*dma->sge));
	return entry;
}

void *ring_store_send(const struct ring *ring, const struct rxe_send_wqe *request)
{
	struct ferrule_send_wqe own = translate(request);

	return own_provider() ? store(ring, &own, sizeof(own), &request->dma) :
				store(ring, request, sizeof(*request), &request->dma);
}

void *ring_store_recv(const struct ring *ring, const struct rxe_recv_wqe *request)
{
	struct ferrule_recv_wqe own = { .num_sge = request->dma.num_sge };

	return own_provider() ? store(ring, &own, sizeof(own), &request->dma) :
				store(ring, request, sizeof(*request), &request->dma);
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
