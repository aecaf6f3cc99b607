// SPDX-License-Identifier: GPL-2.0
/*
 * Shared receive queues: order, the limit event, resizing and failing QPs.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include "selftest.h"

enum { SLOT = 3 * PAGE, SLOTS = 64, QPS = 3 };

static enum ibv_qp_type type;

static struct device *device;
static struct ibv_srq *srq;
static struct pair pairs[QPS];
static struct buffer *from, *to;
static int posted, taken;

static void set_up_in(struct device *owner)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 15, .max_sge = 2 } };
	struct qp_options plain = qp_defaults(type), shared = plain;

	srq = CHECK_PTR(ibv_create_srq(owner->pd, &init));
	shared.srq = srq;
	for (int i = 0; i < QPS; i++)
		pairs[i] = pair_connect(endpoint_create(device, &plain),
					endpoint_create(device, &shared));
	from = buffer_new(device, PINNED, SLOT);
	to = buffer_new(owner, PINNED, SLOTS * SLOT);
	buffer_fill(from, 1);
}

static void set_up(void)
{
	device = device_open();
	set_up_in(device);
}

static void post(int count)
{
	for (; count--; posted++)
		post_recv(pairs[0].b, posted, local_at(to, posted % SLOTS * SLOT, SLOT));
}

/* Sends on one QP, and expects the oldest receive to take it. */
static void deliver(int qp)
{
	uint32_t header = type == IBV_QPT_UD ? GRH_LENGTH : 0;
	uint32_t length = (header ? 100 : 2 * PAGE) + taken;
	struct ibv_wc wc;

	CHECK_EQ(transfer(pairs[qp].a, IBV_WR_SEND, local_at(from, taken, length), NO_REMOTE),
		 IBV_WC_SUCCESS);
	wc = EXPECT_OK(pairs[qp].b->recv_cq, taken);
	CHECK_EQ(wc.qp_num, pairs[qp].b->qp->qp_num);
	CHECK_EQ(wc.byte_len, header + length);
	CHECK_PATTERN_FROM(to->data + taken % SLOTS * SLOT + header, length, 1, taken);
	taken++;
}

static struct ibv_srq_attr query(void)
{
	struct ibv_srq_attr attr;

	CHECK_OK(ibv_query_srq(srq, &attr));
	return attr;
}

static int modify(int mask, uint32_t value)
{
	struct ibv_srq_attr attr = { .max_wr = value, .srq_limit = value };

	return ibv_modify_srq(srq, &attr, mask);
}

static void qps_share_in_order(void)
{
	struct path_mark mark;

	set_up();
	mark = path_mark(device);
	for (int round = 0; round < 4; round++) {
		post(12);
		while (taken < posted)
			deliver(taken % QPS);
	}
	check_guards(to);
	check_path(device, mark);
}

static void keys_belong_to_the_srqs_pd(void)
{
	struct buffer *of_the_qp;

	device = device_open();
	set_up_in(device_with_new_pd(device));
	post(1);
	deliver(0);

	of_the_qp = buffer_new(device, PINNED, PAGE);
	post_recv(pairs[0].b, 1, local_at(of_the_qp, 0, PAGE));
	CHECK_EQ(transfer(pairs[0].a, IBV_WR_SEND, local_at(from, 0, 8), NO_REMOTE),
		 IBV_WC_REM_OP_ERR);
	EXPECT_WC(pairs[0].b->recv_cq, 1, IBV_WC_LOC_PROT_ERR);
	check_buffer(of_the_qp, 0);
}

static void empty_srq_answers_rnr(void)
{
	set_up();
	post_send(pairs[0].a, 1, IBV_WR_SEND, local_at(from, 0, 8), NO_REMOTE);
	EXPECT_IDLE(pairs[0].a->send_cq);
	post(1);
	EXPECT_OK(pairs[0].a->send_cq, 1);
	EXPECT_OK(pairs[0].b->recv_cq, 0);
}

static void limit_fires_once(void)
{
	set_up();
	for (int round = 0; round < 2; round++) {
		post(6);
		CHECK_OK(modify(IBV_SRQ_LIMIT, 4));
		CHECK_EQ(query().srq_limit, 4);
		deliver(0);
		deliver(1);
		expect_no_event(device);
		deliver(2);
		CHECK(expect_event(device, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq == srq);
		CHECK_EQ(query().srq_limit, 0);
		while (taken < posted)
			deliver(0);
		expect_no_event(device);
	}
	CHECK_EQ(modify(IBV_SRQ_LIMIT, query().max_wr + 1), EINVAL);
}

static void resizing_keeps_receives(void)
{
	set_up();
	CHECK(device->attr.orig_attr.device_cap_flags & IBV_DEVICE_SRQ_RESIZE);
	/* So that the receives to be kept wrap around the end of the ring. */
	post(10);
	while (taken < posted)
		deliver(0);
	post(12);

	CHECK_EQ(modify(IBV_SRQ_MAX_WR, 3), EINVAL);
	CHECK_EQ(modify(IBV_SRQ_MAX_WR, device->attr.orig_attr.max_srq_wr + 1), EINVAL);
	CHECK_OK(modify(IBV_SRQ_MAX_WR, 60));
	CHECK_GE(query().max_wr, 60);
	post(48);
	while (posted - taken > 5)
		deliver(taken % QPS);
	CHECK_OK(modify(IBV_SRQ_MAX_WR, 7));
	while (taken < posted)
		deliver(taken % QPS);
}

static void last_wqe_arrives_once(void)
{
	set_up();
	post(4);
	endpoint_move(pairs[0].b, IBV_QPS_ERR);
	CHECK(expect_event(device, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == pairs[0].b->qp);
	endpoint_move(pairs[0].b, IBV_QPS_ERR);
	post_send(pairs[0].b, 1, IBV_WR_SEND, local_at(from, 0, 8), NO_REMOTE);
	EXPECT_WC(pairs[0].b->send_cq, 1, IBV_WC_WR_FLUSH_ERR);
	expect_no_event(device);

	/* The receives are not that QP's to flush. */
	EXPECT_IDLE(pairs[0].b->recv_cq);
	deliver(1);
	pair_reconnect(pairs[0]);
	deliver(0);
	endpoint_move(pairs[0].b, IBV_QPS_ERR);
	expect_event(device, IBV_EVENT_QP_LAST_WQE_REACHED);
}

static void last_wqe_after_an_error(void)
{
	set_up();
	post(1);
	CHECK_EQ(transfer(pairs[0].a, IBV_WR_RDMA_WRITE, local_at(from, 0, 8), NO_REMOTE),
		 IBV_WC_REM_ACCESS_ERR);
	expect_event(device, IBV_EVENT_QP_ACCESS_ERR);
	expect_event(device, IBV_EVENT_QP_LAST_WQE_REACHED);
	expect_no_event(device);
	deliver(1);
}

static void srq_in_use_stays(void)
{
	set_up();
	post(2);
	CHECK_EQ(ibv_destroy_srq(srq), EBUSY);
	deliver(0);
	for (int i = 0; i < QPS; i++)
		pair_destroy(pairs[i]);
	CHECK_OK(ibv_destroy_srq(srq));
}

int main(void)
{
	for (type = IBV_QPT_RC; type <= IBV_QPT_UD; type++) {
		ktap_run(qps_share_in_order, "%s: QPs take receives in order", qp_type_name(type));
		ktap_run(last_wqe_arrives_once, "%s: LAST_WQE_REACHED arrives once",
			 qp_type_name(type));
	}
	type = IBV_QPT_RC;
	ktap_run(last_wqe_after_an_error, "LAST_WQE_REACHED follows a QP's own failure");
	ktap_run(keys_belong_to_the_srqs_pd, "receives are checked against the SRQ's PD");
	ktap_run(empty_srq_answers_rnr, "an empty SRQ makes the sender wait");
	ktap_run(limit_fires_once, "the limit fires once each time it is armed");
	ktap_run(resizing_keeps_receives, "resizing keeps posted receives");
	ktap_run(srq_in_use_stays, "an SRQ in use cannot be destroyed");
	return ktap_done();
}
