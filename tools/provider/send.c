// SPDX-License-Identifier: GPL-2.0
/* ibv_post_send(). */
#include "send.h"

int fer_submit(struct fer_qp *qp)
{
	struct fer_sq *sq = &qp->sq;
	bool any = sq->head != sq->start;

	if (any)
		fer_release(&sq->ring.shared->producer, sq->head & sq->ring.mask);
	/* The doorbell does the work, and other threads may post meanwhile. */
	fer_unlock(&sq->lock);
	if (!any)
		return 0;
	/* Either the driver sees the requests after it clears the flag, or this sees it clear. */
	atomic_thread_fence(memory_order_seq_cst);
	return fer_acquire(&sq->ring.shared->awake) ? 0 : fer_ring_doorbell(qp);
}

static int set_operands(struct fer_qp *qp, const struct ibv_send_wr *wr)
{
	struct ferrule_send_wqe *wqe = qp->sq.wqe;

	wqe->imm_data = wr->imm_data;
	if (qp->ibv.qp.qp_type == IBV_QPT_UD)
		return fer_set_address(wqe, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
				       wr->wr.ud.remote_qkey);

	wqe->target = wr->qp_type.xrc.remote_srqn;
	switch (wr->opcode) {
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		wqe->addr = wr->wr.atomic.remote_addr;
		wqe->key = wr->wr.atomic.rkey;
		wqe->atomic.compare_add = wr->wr.atomic.compare_add;
		wqe->atomic.swap = wr->wr.atomic.swap;
		return 0;
	case IBV_WR_BIND_MW:
		if (!wr->bind_mw.mw)
			return EINVAL;
		fer_set_binding(wqe, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
		return 0;
	/* A struct ibv_send_wr has no fields for these. */
	case IBV_WR_FLUSH:
	case IBV_WR_ATOMIC_WRITE:
		return EINVAL;
	default:
		wqe->addr = wr->wr.rdma.remote_addr;
		wqe->key = wr->wr.rdma.rkey;
		return 0;
	}
}

static int set_data(struct fer_sq *sq, const struct ibv_send_wr *wr)
{
	int error = 0;

	if (wr->opcode == IBV_WR_BIND_MW || wr->opcode == IBV_WR_LOCAL_INV)
		return 0;
	if (!(wr->send_flags & IBV_SEND_INLINE) || (unsigned int)wr->num_sge > sq->max_sge)
		return fer_set_sges(sq, wr->sg_list, wr->num_sge);
	for (int i = 0; i < wr->num_sge && !error; i++)
		error = fer_add_inline(sq, (void *)(uintptr_t)wr->sg_list[i].addr,
				       wr->sg_list[i].length);
	return error;
}

static int post_send(struct ibv_qp *ibv, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	struct fer_qp *qp = to_qp(ibv);
	int error = 0, unheard;

	if (!qp->sq.ring.shared) {
		*bad = first;
		return EINVAL;
	}
	fer_lock(&qp->sq.lock);
	qp->sq.start = qp->sq.head;
	for (struct ibv_send_wr *wr = first; wr; wr = wr->next) {
		error = fer_begin(qp, wr->wr_id, wr->opcode, wr->send_flags) ?:
			set_operands(qp, wr) ?: set_data(&qp->sq, wr);
		if (error) {
			*bad = wr;
			break;
		}
		qp->sq.head++;
	}
	unheard = fer_submit(qp);
	if (unheard)
		*bad = first;
	return unheard ?: error;
}

const struct verbs_context_ops fer_send_ops = {
	.post_send = post_send,
};
