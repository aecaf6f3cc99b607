/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Filling the send ring, for ibv_post_send() and for the ibv_wr_*() builders.
 *
 * The provider refuses only what the ring cannot hold. The driver judges the
 * rest, by the same rules as for every other poster.
 */
#ifndef FERRULE_SEND_H
#define FERRULE_SEND_H

#include "ferrule.h"

/* Starts the request at the head of the queue, or says why there can be none. */
static inline int fer_begin(struct fer_qp *qp, uint64_t wr_id, unsigned int opcode,
			    unsigned int flags)
{
	struct fer_sq *sq = &qp->sq;
	uint16_t used = sq->head - atomic_load_explicit(&sq->tail, memory_order_acquire);

	if (qp->ibv.qp.state < IBV_QPS_RTS || opcode > UINT8_MAX)
		return EINVAL;
	if (used >= sq->depth)
		return ENOMEM;
	sq->wqe = fer_entry(&sq->ring, sq->head);
	*sq->wqe = (struct ferrule_send_wqe){
		.wr_id = wr_id,
		.opcode = opcode,
		.flags = flags & (IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED),
		.tag = sq->index << FER_TAG_SHIFT | (uint16_t)(sq->head + 1),
	};
	return 0;
}

static inline int fer_set_sges(struct fer_sq *sq, const struct ibv_sge *list, size_t count)
{
	if (count > sq->max_sge)
		return EINVAL;
	sq->wqe->count = count;
	fer_copy_sges((struct ferrule_sge *)(sq->wqe + 1), list, count);
	return 0;
}

static inline int fer_add_inline(struct fer_sq *sq, const void *data, size_t length)
{
	if (length > sq->max_inline - sq->wqe->count)
		return EINVAL;
	memcpy((char *)(sq->wqe + 1) + sq->wqe->count, data, length);
	sq->wqe->flags |= IBV_SEND_INLINE;
	sq->wqe->count += length;
	return 0;
}

static inline int fer_set_address(struct ferrule_send_wqe *wqe, struct ibv_ah *ah, uint32_t qpn,
				  uint32_t qkey)
{
	if (!ah)
		return EINVAL;
	wqe->addr = container_of(ah, struct fer_ah, ibv)->number;
	wqe->target = qpn;
	wqe->key = qkey;
	return 0;
}

static inline void fer_set_binding(struct ferrule_send_wqe *wqe, struct ibv_mw *mw, uint32_t rkey,
				   const struct ibv_mw_bind_info *info)
{
	wqe->addr = info->addr;
	wqe->key = rkey;
	wqe->target = info->mw_access_flags;
	wqe->bind.length = info->length;
	wqe->bind.mr_lkey = info->mr ? info->mr->lkey : 0;
	wqe->bind.mw_rkey = mw->rkey;
}

/* Hands the driver what has been built since sq.start, and releases the queue's lock. */
int fer_submit(struct fer_qp *qp);

#endif
