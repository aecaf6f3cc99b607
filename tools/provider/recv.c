// SPDX-License-Identifier: GPL-2.0
/* Receive queues, a QP's own or shared. They need no doorbell until their QP fails. */
#include "ferrule.h"

static int post(struct fer_rq *rq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	uint32_t next, oldest;
	int error = 0;

	fer_lock(&rq->lock);
	next = rq->ring.shared->producer;
	oldest = fer_acquire(&rq->ring.shared->consumer);
	for (; wr; wr = wr->next, next++) {
		struct ferrule_recv_wqe *wqe = fer_entry(&rq->ring, next);

		if (((next + 1) & rq->ring.mask) == oldest)
			error = ENOMEM;
		else if ((unsigned int)wr->num_sge > rq->max_sge)
			error = EINVAL;
		if (error) {
			*bad = wr;
			break;
		}
		wqe->wr_id = wr->wr_id;
		wqe->num_sge = wr->num_sge;
		fer_copy_sges(wqe->sges, wr->sg_list, wr->num_sge);
	}
	fer_release(&rq->ring.shared->producer, next & rq->ring.mask);
	fer_unlock(&rq->lock);
	return error;
}

static int post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct fer_qp *qp = to_qp(ibv);
	int error;

	if (!qp->rq.ring.shared || ibv->state == IBV_QPS_RESET) {
		*bad = wr;
		return EINVAL;
	}
	error = post(&qp->rq, wr, bad);
	/* Either the flush that follows a failure sees the requests, or this sees the failure. */
	atomic_thread_fence(memory_order_seq_cst);
	if (fer_acquire(&qp->sq.ring.shared->failed))
		fer_ring_doorbell(qp);
	return error;
}

static struct fer_srq *to_srq(struct ibv_srq *srq)
{
	return container_of(srq, struct fer_srq, ibv.srq);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return post(&to_srq(srq)->rq, wr, bad);
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
	struct fer_srq *srq = calloc(1, sizeof(*srq));
	struct fer_create_srq_resp resp = {};
	struct fer_create_srq cmd = {};
	int error;

	if (!srq)
		return NULL;
	error = ibv_cmd_create_srq_ex(context, &srq->ibv, attr, &cmd.ibv_cmd, sizeof(cmd),
				      &resp.ibv_resp, sizeof(resp));
	if (error)
		return fer_fail(srq, error);
	error = fer_map_ring(context, &srq->rq.ring, resp.ring);
	if (error) {
		ibv_cmd_destroy_srq(&srq->ibv.srq);
		return fer_fail(srq, error);
	}
	fer_lock_init(&srq->rq.lock, fer_needs_lock(attr->pd));
	srq->rq.max_sge = attr->attr.max_sge;
	srq->ibv.srq.srq_context = attr->srq_context;
	return &srq->ibv.srq;
}

static struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	struct ibv_srq_init_attr_ex extended = {
		.srq_context = attr->srq_context,
		.attr = attr->attr,
		.comp_mask = IBV_SRQ_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_srq *srq = create_srq_ex(pd->context, &extended);

	if (srq)
		attr->attr = extended.attr;
	return srq;
}

static int modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
	struct ferrule_mapping resized = {};
	struct fer_modify_srq cmd = { .reply_to = (uintptr_t)&resized };
	struct fer_rq *rq = &to_srq(srq)->rq;
	int error;

	fer_lock(&rq->lock);
	error = ibv_cmd_modify_srq(srq, attr, mask, &cmd.ibv_cmd, sizeof(cmd));
	if (!error)
		error = fer_map_ring(srq->context, &rq->ring, resized);
	if (!error && resized.size)
		attr->max_wr = rq->ring.mask;
	fer_unlock(&rq->lock);
	return error;
}

static int query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	struct ibv_query_srq cmd;

	return ibv_cmd_query_srq(srq, attr, &cmd, sizeof(cmd));
}

static int get_srq_num(struct ibv_srq *srq, uint32_t *number)
{
	if (to_srq(srq)->ibv.srq_type != IBV_SRQT_XRC)
		return EOPNOTSUPP;
	*number = to_srq(srq)->ibv.srq_num;
	return 0;
}

static int destroy_srq(struct ibv_srq *srq)
{
	int error = ibv_cmd_destroy_srq(srq);

	if (!error)
		fer_unmap_ring(&to_srq(srq)->rq.ring);
	return fer_free(to_srq(srq), error);
}

const struct verbs_context_ops fer_recv_ops = {
	.create_srq = create_srq,
	.create_srq_ex = create_srq_ex,
	.destroy_srq = destroy_srq,
	.get_srq_num = get_srq_num,
	.modify_srq = modify_srq,
	.post_recv = post_recv,
	.post_srq_recv = post_srq_recv,
	.query_srq = query_srq,
};
