// SPDX-License-Identifier: GPL-2.0
/*
 * The QP state machine: transitions, attributes, draining and flushing.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 * ferrule-run: provider=ferrule
 */
#include "selftest.h"

static enum ibv_qp_type type;

static struct device *device;
static struct pair pair;
static struct buffer *from, *to;

static void set_up(void)
{
	device = device_open();
	pair = pair_new(device, type);
	from = buffer_new(device, PINNED, PAGE);
	to = buffer_new(device, PINNED, 2 * PAGE);
	buffer_fill(from, 1);
}

static void send_from(struct endpoint *endpoint, uint64_t id)
{
	post_send(endpoint, id, IBV_WR_SEND, local_at(from, 0, 100), NO_REMOTE);
}

static void receive_on(struct endpoint *endpoint, uint64_t id)
{
	post_recv(endpoint, id, local_at(to, 0, PAGE));
}

static void check_delivery(struct endpoint *sender, struct endpoint *receiver)
{
	buffer_fill(to, 0);
	receive_on(receiver, 90);
	send_from(sender, 91);
	EXPECT_OK(sender->send_cq, 91);
	EXPECT_OK(receiver->recv_cq, 90);
	CHECK_PATTERN(to->data + (type == IBV_QPT_UD ? GRH_LENGTH : 0), 100, 1);
}

static void expect_bad_modify(struct ibv_qp_attr attr, int mask)
{
	enum ibv_qp_state before = endpoint_state(pair.a);

	CHECK_EQ(ibv_modify_qp(pair.a->qp, &attr, mask), EINVAL);
	CHECK_EQ(endpoint_state(pair.a), before);
}

static void only_legal_transitions(void)
{
	struct ibv_qp_attr attr;

	set_up();
	endpoint_move(pair.a, IBV_QPS_RESET);
	for (enum ibv_qp_state next = IBV_QPS_INIT; next <= IBV_QPS_RTS; next++) {
		int mask;

		for (enum ibv_qp_state skip = next + 1; skip <= IBV_QPS_SQE; skip++) {
			ktap_context("from state %d to state %d", next - 1, skip);
			mask = endpoint_step(pair.a, skip, &attr);
			expect_bad_modify(attr, mask);
		}
		mask = endpoint_step(pair.a, next, &attr);
		for (int bit = IBV_QP_STATE << 1; bit <= mask; bit <<= 1) {
			ktap_context("to state %d without attribute %#x", next, bit);
			/* The core itself refuses or fills in these two on RoCE. */
			if (mask & bit & ~(IBV_QP_AV | IBV_QP_PORT))
				expect_bad_modify(attr, mask & ~bit);
		}
		endpoint_move(pair.a, next);
		CHECK_EQ(endpoint_state(pair.a), next);
	}
	check_delivery(pair.a, pair.b);
}

#define EXPECT_BAD_VALUE(state, field, value) ({			\
	struct ibv_qp_attr __attr;					\
	int __mask = endpoint_step(pair.a, state, &__attr);		\
									\
	ktap_context("%s = %s", #field, #value);			\
	__attr.field = (value);						\
	expect_bad_modify(__attr, __mask);				\
})

static void values_out_of_range(void)
{
	set_up();
	endpoint_move(pair.a, IBV_QPS_RESET);
	EXPECT_BAD_VALUE(IBV_QPS_INIT, port_num, 2);
	EXPECT_BAD_VALUE(IBV_QPS_INIT, pkey_index, 1);
	endpoint_move(pair.a, IBV_QPS_INIT);
	EXPECT_BAD_VALUE(IBV_QPS_RTR, path_mtu, 0);
	EXPECT_BAD_VALUE(IBV_QPS_RTR, path_mtu, IBV_MTU_4096 + 1);
	EXPECT_BAD_VALUE(IBV_QPS_RTR, min_rnr_timer, 32);
	EXPECT_BAD_VALUE(IBV_QPS_RTR, max_dest_rd_atomic, device->attr.orig_attr.max_qp_rd_atom + 1);
	endpoint_move(pair.a, IBV_QPS_RTR);
	EXPECT_BAD_VALUE(IBV_QPS_RTS, timeout, 32);
	EXPECT_BAD_VALUE(IBV_QPS_RTS, retry_cnt, 8);
	EXPECT_BAD_VALUE(IBV_QPS_RTS, rnr_retry, 8);
	EXPECT_BAD_VALUE(IBV_QPS_RTS, max_rd_atomic, device->attr.orig_attr.max_qp_init_rd_atom + 1);
	endpoint_move(pair.a, IBV_QPS_RTS);
	check_delivery(pair.a, pair.b);
}

static void query_returns_what_was_set(void)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	set_up();
	pair.a->options.mtu = IBV_MTU_512;
	pair.a->options.psn = 0x123456;
	pair.a->options.retry_cnt = 5;
	pair.a->options.rnr_retry = 4;
	pair.a->options.traffic_class = 0x28;
	pair_reconnect(pair);
	CHECK_OK(ibv_query_qp(pair.a->qp, &attr, (IBV_QP_DEST_QPN << 1) - 1, &init));
	CHECK_EQ(attr.qp_state, IBV_QPS_RTS);
	CHECK_EQ(attr.path_mtu, IBV_MTU_512);
	CHECK_EQ(attr.sq_psn, 0x123456);
	CHECK_EQ(attr.rq_psn, pair.b->options.psn);
	CHECK_EQ(attr.dest_qp_num, pair.b->qp->qp_num);
	CHECK_EQ(attr.qp_access_flags, ACCESS_ALL);
	CHECK_EQ(attr.port_num, PORT);
	CHECK_EQ(attr.retry_cnt, 5);
	CHECK_EQ(attr.rnr_retry, 4);
	CHECK_EQ(attr.timeout, pair.a->options.timeout);
	CHECK_EQ(attr.min_rnr_timer, pair.a->options.min_rnr_timer);
	CHECK_EQ(attr.max_rd_atomic, pair.a->options.rd_atomic);
	CHECK_EQ(attr.max_dest_rd_atomic, pair.a->options.rd_atomic);
	CHECK_SAME(&attr.ah_attr.grh.dgid, &device->gid, sizeof(device->gid));
	CHECK_EQ(attr.ah_attr.grh.sgid_index, device->gid_index);
	CHECK_EQ(attr.ah_attr.grh.hop_limit, pair.a->options.hop_limit);
	CHECK_EQ(attr.ah_attr.grh.traffic_class, 0x28);
	CHECK_SAME(&init.cap, &pair.a->options.cap, sizeof(init.cap));
}

static void no_sending_before_rts(void)
{
	struct ibv_send_wr request, *bad;

	set_up();
	request = make_request(pair.a, IBV_WR_SEND, NULL, NO_REMOTE);
	receive_on(pair.b, 1);
	for (enum ibv_qp_state state = IBV_QPS_RESET; state < IBV_QPS_RTS; state++) {
		endpoint_move(pair.a, state);
		CHECK_EQ(ibv_post_send(pair.a->qp, &request, &bad), EINVAL);
	}
	EXPECT_IDLE(pair.b->recv_cq);
}

static void receives_in_rtr(void)
{
	set_up();
	endpoint_move(pair.b, IBV_QPS_RESET);
	endpoint_move(pair.b, IBV_QPS_INIT);
	receive_on(pair.b, 1);
	endpoint_move(pair.b, IBV_QPS_RTR);
	send_from(pair.a, 2);
	EXPECT_OK(pair.a->send_cq, 2);
	EXPECT_OK(pair.b->recv_cq, 1);
	check_delivery(pair.a, pair.b);
	if (type != IBV_QPT_UD)
		CHECK(expect_event(device, IBV_EVENT_COMM_EST).element.qp == pair.b->qp);
	expect_no_event(device);
}

static void drain(struct endpoint *endpoint)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };

	CHECK_OK(ibv_modify_qp(endpoint->qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
}

static bool draining(struct endpoint *endpoint)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	CHECK_OK(ibv_query_qp(endpoint->qp, &attr, IBV_QP_STATE, &init));
	CHECK_EQ(attr.qp_state, IBV_QPS_SQD);
	return attr.sq_draining;
}

static void sqd_holds_new_requests(void)
{
	set_up();
	drain(pair.a);
	CHECK(expect_event(device, IBV_EVENT_SQ_DRAINED).element.qp == pair.a->qp);
	CHECK(!draining(pair.a));
	check_delivery(pair.b, pair.a);

	receive_on(pair.b, 1);
	send_from(pair.a, 2);
	EXPECT_IDLE(pair.b->recv_cq);
	endpoint_move(pair.a, IBV_QPS_RTS);
	EXPECT_OK(pair.a->send_cq, 2);
	EXPECT_OK(pair.b->recv_cq, 1);
	expect_no_event(device);
}

static void sqd_finishes_what_has_begun(void)
{
	uint64_t naks;

	set_up();
	naks = counter(device, "rcvd_rnr_err");
	send_from(pair.a, 1);
	WAIT_FOR(counter(device, "rcvd_rnr_err") > naks);
	drain(pair.a);
	expect_no_event(device);
	CHECK(draining(pair.a));
	receive_on(pair.b, 2);
	expect_event(device, IBV_EVENT_SQ_DRAINED);
	EXPECT_OK(pair.a->send_cq, 1);
	CHECK(!draining(pair.a));
}

static void sqe_stops_only_the_send_queue(void)
{
	set_up();
	post_send(pair.a, 1, IBV_WR_SEND, local_at(from, PAGE, 1), NO_REMOTE);
	send_from(pair.a, 2);
	EXPECT_WC(pair.a->send_cq, 1, IBV_WC_LOC_PROT_ERR);
	EXPECT_WC(pair.a->send_cq, 2, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQ(endpoint_state(pair.a), IBV_QPS_SQE);
	check_delivery(pair.b, pair.a);
	endpoint_move(pair.a, IBV_QPS_RTS);
	check_delivery(pair.a, pair.b);
}

/* Leaves requests 0 to count - 1 outstanding on both queues of pair.a. */
static void queue_up(int count)
{
	/* RC requests wait for a receive; the others would not. */
	if (type != IBV_QPT_RC)
		endpoint_move(pair.a, IBV_QPS_SQD);
	for (int id = 0; id < count; id++) {
		struct ibv_send_wr request = make_request(pair.a, IBV_WR_SEND, NULL, NO_REMOTE);

		request.wr_id = id;
		request.send_flags = id % 2 ? IBV_SEND_SIGNALED : 0;
		post_request(pair.a, &request);
		receive_on(pair.a, id);
	}
}

static void error_flushes_in_order(void)
{
	set_up();
	queue_up(64);
	endpoint_move(pair.a, IBV_QPS_ERR);
	for (int id = 0; id < 64; id++) {
		EXPECT_WC(pair.a->send_cq, id, IBV_WC_WR_FLUSH_ERR);
		CHECK_EQ(EXPECT_WC(pair.a->recv_cq, id, IBV_WC_WR_FLUSH_ERR).qp_num,
			 pair.a->qp->qp_num);
	}
	send_from(pair.a, 64);
	EXPECT_WC(pair.a->send_cq, 64, IBV_WC_WR_FLUSH_ERR);
	EXPECT_IDLE(pair.a->recv_cq);
	expect_no_event(device);
	pair_reconnect(pair);
	check_delivery(pair.a, pair.b);
}

static void reset_discards_requests(void)
{
	set_up();
	queue_up(10);
	pair_reconnect(pair);
	check_delivery(pair.a, pair.b);
	check_delivery(pair.b, pair.a);
}

static void objects_in_use_stay(void)
{
	set_up();
	CHECK_EQ(ibv_destroy_cq(pair.a->send_cq), EBUSY);
	CHECK_EQ(ibv_dealloc_pd(device->pd), EBUSY);
	check_delivery(pair.a, pair.b);
	pair_destroy(pair);
	buffer_free(from);
	buffer_free(to);
	device_close(device);
}

int main(void)
{
	for (type = IBV_QPT_RC; type <= IBV_QPT_UD; type++) {
		const char *name = qp_type_name(type);

		ktap_run(only_legal_transitions, "%s: only legal transitions", name);
		ktap_run(no_sending_before_rts, "%s: no sending before RTS", name);
		ktap_run(receives_in_rtr, "%s: RTR receives", name);
		ktap_run(sqd_holds_new_requests, "%s: SQD holds new requests", name);
		if (type != IBV_QPT_RC)
			ktap_run(sqe_stops_only_the_send_queue, "%s: SQE stops only sends", name);
		ktap_run(error_flushes_in_order, "%s: ERR flushes in order", name);
		ktap_run(reset_discards_requests, "%s: RESET discards requests", name);
	}
	type = IBV_QPT_RC;
	ktap_run(sqd_finishes_what_has_begun, "SQD finishes what has begun");
	ktap_run(values_out_of_range, "attributes out of range are refused");
	ktap_run(query_returns_what_was_set, "a query returns what was set");
	ktap_run(objects_in_use_stay, "a CQ or PD in use cannot be destroyed");
	return ktap_done();
}
