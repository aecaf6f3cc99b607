// SPDX-License-Identifier: GPL-2.0
/*
 * Resetting or destroying a QP removes its completions from its CQs, as on a card.
 *
 * Only user space can do that: entries belong to the consumer once they are
 * published, and the lock that keeps pollers out is the provider's.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_rxe.h>

#include "preload.h"

struct slot {
	struct ib_uverbs_wc wc;
} __attribute__((__aligned__(64)));

/* struct rxe_queue_buf, as a CQ uses it. */
struct ring {
	uint32_t log2_slot_size;
	uint32_t mask;

	_Alignas(128) _Atomic uint32_t producer;
	_Alignas(128) _Atomic uint32_t consumer;
	_Alignas(128) struct slot slots[];
};

/* The start of the provider's CQ. */
struct provider_cq {
	union {
		struct ibv_cq plain;
		struct ibv_cq_ex extended;
	};
	struct mminfo mapping;
	struct ring *ring;
	pthread_spinlock_t lock;
};

/* The provider's structure is private to it, so a release may change it. */
static bool is_as_expected(const struct provider_cq *cq)
{
	size_t needed = sizeof(struct ring) + (cq->plain.cqe + 1ul) * sizeof(struct slot);
	size_t page = getpagesize();

	return cq->mapping.size >= needed && cq->mapping.size - needed < page &&
	       cq->ring && (uintptr_t)cq->ring % page == 0;
}

/* The kernel may be adding entries meanwhile, so those that stay close up towards it. */
static void sweep(struct ring *ring, uint32_t qp_num)
{
	uint32_t from = ring->producer, to = from, oldest = ring->consumer;

	while (from != oldest) {
		from = (from - 1) & ring->mask;
		if (ring->slots[from].wc.qp_num != qp_num) {
			to = (to - 1) & ring->mask;
			ring->slots[to] = ring->slots[from];
		}
	}
	ring->consumer = to;
}

static void forget(struct ibv_cq *queue, uint32_t qp_num)
{
	struct provider_cq *cq = (struct provider_cq *)queue;

	if (!cq || !is_as_expected(cq))
		return;
	pthread_spin_lock(&cq->lock);
	if (cq->ring)
		sweep(cq->ring, qp_num);
	pthread_spin_unlock(&cq->lock);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	/* libibverbs also has an older version of the symbol, for other structures. */
	typeof(&ibv_modify_qp) next = dlvsym(RTLD_NEXT, "ibv_modify_qp", "IBVERBS_1.1");
	int ret = next(qp, attr, mask);

	if (!ret && mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_RESET &&
	    is_ferrule(qp->context)) {
		forget(qp->send_cq, qp->qp_num);
		forget(qp->recv_cq, qp->qp_num);
	}
	return ret;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	typeof(&ibv_destroy_qp) next = dlvsym(RTLD_NEXT, "ibv_destroy_qp", "IBVERBS_1.1");
	struct ibv_cq *send_cq = qp->send_cq, *recv_cq = qp->recv_cq;
	struct ibv_context *context = qp->context;
	uint32_t qp_num = qp->qp_num;
	int ret = next(qp);

	if (!ret && is_ferrule(context)) {
		forget(send_cq, qp_num);
		forget(recv_cq, qp_num);
	}
	return ret;
}
