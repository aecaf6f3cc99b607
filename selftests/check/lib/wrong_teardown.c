// SPDX-License-Identifier: GPL-2.0
/* Programs that take their objects down too early, in the wrong order, or never. */
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "mistakes.h"

#define SIGNALED IBV_SEND_SIGNALED

/* The WRITE has landed, so the driver sees nothing wrong. */
static void deregisters_before_the_poll(struct scene *s)
{
	s->local->data[0] = NEW;
	post(s, CULPRIT, IBV_WR_RDMA_WRITE, local_at(s->local, 0, 1), SIGNALED);
	WAIT_FOR(__atomic_load_n(s->remote->data, __ATOMIC_ACQUIRE) == NEW);
	usleep(20000);
	if (!s->bug)
		done(s, CULPRIT);
	BLAME(ibv_dereg_mr(s->local->mr));
	if (s->bug)
		done(s, CULPRIT);
}

static void never_polls_its_last_write(struct scene *s)
{
	s->local->data[0] = NEW;
	post(s, CULPRIT, IBV_WR_RDMA_WRITE, local_at(s->local, 0, 1), SIGNALED);
	WAIT_FOR(__atomic_load_n(s->remote->data, __ATOMIC_ACQUIRE) == NEW);
	usleep(20000);
	if (!s->bug)
		CHECK_OK(ibv_destroy_qp(s->pair.a->qp));
	BLAME(ibv_dereg_mr(s->local->mr));
}

/* As NCCL finds its verbs. */
static void destroys_the_cq_first(struct scene *s)
{
	void *library = CHECK_PTR(dlopen("libibverbs.so.1", RTLD_NOW));
	int (*destroy_cq)(struct ibv_cq *cq) = dlvsym(library, "ibv_destroy_cq", "IBVERBS_1.1");
	int (*destroy_qp)(struct ibv_qp *qp) = dlsym(library, "ibv_destroy_qp");

	BLAME(destroy_cq(s->pair.a->send_cq));
	CHECK_OK(destroy_qp(s->pair.a->qp));
	if (!s->bug)
		CHECK_OK(destroy_cq(s->pair.a->send_cq));
}

static void polls_a_destroyed_cq(struct scene *s)
{
	struct ibv_cq_init_attr_ex size = { .cqe = 4 };
	struct ibv_cq_ex *cq = CHECK_PTR(ibv_create_cq_ex(s->device->context, &size));
	struct ibv_poll_cq_attr plain = {};

	if (s->bug)
		CHECK_OK(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)));
	BLAME(ibv_start_poll(cq, &plain));
}

static void deregisters_after_the_close(struct scene *s)
{
	if (s->bug)
		CHECK_OK(ibv_close_device(s->device->context));
	BLAME(ibv_dereg_mr(s->local->mr));
}

static void stops_after_its_last_write(struct scene *s)
{
	post(s, CULPRIT, IBV_WR_RDMA_WRITE, whole(s->local), SIGNALED);
	if (!s->bug)
		done(s, CULPRIT);
	BLAME(endpoint_move(s->pair.a, IBV_QPS_ERR));
}

static void destroys_without_draining(struct scene *s)
{
	post(s, CULPRIT, IBV_WR_SEND, whole(s->local), SIGNALED);
	if (!s->bug) {
		endpoint_move(s->pair.a, IBV_QPS_ERR);
		EXPECT_WC(s->pair.a->send_cq, CULPRIT, IBV_WC_WR_FLUSH_ERR);
	}
	BLAME(ibv_destroy_qp(s->pair.a->qp));
}

static void trusts_the_opcode_of_a_flush(struct scene *s)
{
	struct ibv_wc wc;

	post_recv(s->pair.b, CULPRIT, whole(s->spare));
	if (s->bug)
		endpoint_move(s->pair.b, IBV_QPS_ERR);
	else
		post(s, OTHER, IBV_WR_SEND, whole(s->local), SIGNALED);
	wc = BLAME(expect_at("", 0, s->pair.b->recv_cq, CULPRIT, s->bug ? IBV_WC_WR_FLUSH_ERR : 0));
	CHECK_EQ(wc.opcode == IBV_WC_RECV, !s->bug);
}

static void leaks_in_a_loop(struct scene *s)
{
	for (int i = 0; i < 20; i++) {
		struct ibv_pd *pd = BLAME(ibv_alloc_pd(s->device->context));

		if (!s->bug)
			CHECK_OK(ibv_dealloc_pd(pd));
	}
}

static void frees_a_posted_buffer(struct scene *s)
{
	void *block = CHECK_PTR(malloc(s->size));
	struct ibv_mr *mr = register_memory(s->device, PINNED, block, s->size, ACCESS_ALL);

	post_recv(s->pair.b, CULPRIT, (struct ibv_sge){ (uintptr_t)block, s->size, mr->lkey });
	if (!s->bug)
		CHECK_OK(ibv_destroy_qp(s->pair.b->qp));
	BLAME(free(block));
	CHECK_OK(ibv_dereg_mr(mr));
}

static void pools_a_queue_pair_undrained(struct scene *s)
{
	post_recv(s->pair.b, CULPRIT, local_at(s->spare, 0, 8));
	endpoint_move(s->pair.b, IBV_QPS_ERR);
	if (!s->bug)
		EXPECT_WC(s->pair.b->recv_cq, CULPRIT, IBV_WC_WR_FLUSH_ERR);
	BLAME(endpoint_move(s->pair.b, IBV_QPS_RESET));
	endpoint_move(s->pair.b, IBV_QPS_INIT);
}

static void leaves_a_flush_in_the_cq(struct scene *s)
{
	struct ibv_cq *cq = s->pair.b->recv_cq;
	struct ibv_wc wc;

	post_recv(s->pair.b, OTHER, local_at(s->spare, 0, 8));
	post_recv(s->pair.b, CULPRIT, local_at(s->spare, 8, 8));
	endpoint_move(s->pair.b, IBV_QPS_ERR);
	EXPECT_WC(cq, OTHER, IBV_WC_WR_FLUSH_ERR);
	if (!s->bug)
		EXPECT_WC(cq, CULPRIT, IBV_WC_WR_FLUSH_ERR);
	BLAME(ibv_destroy_qp(s->pair.b->qp));
	poll_within(cq, 10, &wc);
}

static void deregisters_under_its_peer(struct scene *s)
{
	struct ibv_sge target = remote_at(s->remote, 0);

	if (s->bug)
		BLAME(ibv_dereg_mr(s->remote->mr));
	transfer(s->pair.a, IBV_WR_RDMA_WRITE, whole(s->local), target);
}

static void exits_after_its_last_write(struct scene *s)
{
	BLAME(post(s, CULPRIT, IBV_WR_RDMA_WRITE, whole(s->local), SIGNALED));
	if (!s->bug)
		done(s, CULPRIT);
}

#define RC .type = IBV_QPT_RC

const struct program teardown_mistakes[] = {
	{ "deregisters before the poll", "released-in-use", deregisters_before_the_poll, RC },
	{ "never polls its last WRITE", "released-early", never_polls_its_last_write, RC },
	{ "destroys the CQ first, by dlvsym", "destroy-order", destroys_the_cq_first, RC },
	{ "polls a destroyed CQ", "used-after-destroy", polls_a_destroyed_cq, RC },
	{ "deregisters after the close", "used-after-destroy", deregisters_after_the_close, RC },
	{ "stops after its last WRITE", "work-lost", stops_after_its_last_write, RC },
	{ "destroys without draining", "not-drained", destroys_without_draining, RC },
	{ "polls on after a destroy", "not-drained", leaves_a_flush_in_the_cq, RC },
	{ "trusts the opcode of a flush", "flushed", trusts_the_opcode_of_a_flush, RC },
	{ "leaks in a loop", "leak", leaks_in_a_loop, RC },
	{ "frees a posted buffer", "freed-in-use", frees_a_posted_buffer, RC },
	{ "pools a queue pair undrained", "stale-completion", pools_a_queue_pair_undrained, RC },
	{ "deregisters under its peer", "peer-refused", deregisters_under_its_peer, RC },
	{ "exits after its last WRITE", "work-lost", exits_after_its_last_write, RC },
	{}
};

const struct program stock_mistakes[] = {
	{ "leaves a flush in the CQ", "stale-completion", leaves_a_flush_in_the_cq, RC },
	{}
};
