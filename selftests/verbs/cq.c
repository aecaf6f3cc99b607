// SPDX-License-Identifier: GPL-2.0
/*
 * Completion queues: notification, solicited events, resizing, overrun and the
 * extended polling API.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include <endian.h>
#include <poll.h>
#include <pthread.h>

#include "selftest.h"

static struct device *device;
static struct ibv_comp_channel *channel;
static struct pair pair;
static struct buffer *buffer;

static void set_up(void)
{
	struct qp_options options = qp_defaults(IBV_QPT_RC);

	device = device_open();
	channel = CHECK_PTR(ibv_create_comp_channel(device->context));
	options.channel = channel;
	pair = pair_create(device, &options);
	buffer = buffer_new(device, PINNED, 4 * PAGE);
}

static bool notified(struct ibv_cq *cq, int ms)
{
	struct pollfd ready = { .fd = channel->fd, .events = POLLIN };
	struct ibv_cq *which;
	void *context;

	if (!CHECK_SYS(poll(&ready, 1, ms)))
		return false;
	CHECK_OK(ibv_get_cq_event(channel, &which, &context));
	ibv_ack_cq_events(which, 1);
	CHECK(which == cq);
	return true;
}

static void deliver(enum ibv_wr_opcode opcode, unsigned int flags)
{
	struct ibv_sge local = local_at(buffer, 0, 2 * PAGE);
	struct ibv_send_wr request = make_request(pair.a, opcode, &local,
						  remote_at(buffer, 2 * PAGE));

	request.send_flags |= flags;
	request.imm_data = htobe32(77);
	post_recv(pair.b, 1, local_at(buffer, 2 * PAGE, 2 * PAGE));
	post_request(pair.a, &request);
	EXPECT_OK(pair.a->send_cq, 0);
}

static void one_event_per_request(void)
{
	struct ibv_cq *cq;

	set_up();
	cq = pair.b->recv_cq;
	deliver(IBV_WR_SEND, 0);
	CHECK(!notified(cq, 20));
	EXPECT_OK(cq, 1);
	for (int round = 0; round < 2; round++) {
		CHECK_OK(ibv_req_notify_cq(cq, 0));
		deliver(IBV_WR_SEND, 0);
		deliver(IBV_WR_SEND, 0);
		CHECK(notified(cq, patience_ms()));
		CHECK(!notified(cq, 20));
		EXPECT_OK(cq, 1);
		EXPECT_OK(cq, 1);
	}
}

static void solicited_events(void)
{
	struct ibv_cq *cq;

	set_up();
	cq = pair.b->recv_cq;
	CHECK_OK(ibv_req_notify_cq(cq, 1));
	deliver(IBV_WR_SEND, 0);
	CHECK(!notified(cq, 20));
	deliver(IBV_WR_SEND, IBV_SEND_SOLICITED);
	CHECK(notified(cq, patience_ms()));

	CHECK_OK(ibv_req_notify_cq(cq, 1));
	deliver(IBV_WR_RDMA_WRITE_WITH_IMM, IBV_SEND_SOLICITED);
	CHECK(notified(cq, patience_ms()));

	/* Asking for less does not cancel a request for every completion. */
	CHECK_OK(ibv_req_notify_cq(cq, 0));
	CHECK_OK(ibv_req_notify_cq(cq, 1));
	deliver(IBV_WR_SEND, 0);
	CHECK(notified(cq, patience_ms()));

	/* A failure counts as solicited. */
	CHECK_OK(ibv_req_notify_cq(cq, 1));
	post_recv_list(pair.b, 2, NULL, 0);
	endpoint_move(pair.b, IBV_QPS_ERR);
	CHECK(notified(cq, patience_ms()));
}

static void post_write(uint64_t id)
{
	post_send(pair.a, id, IBV_WR_RDMA_WRITE, local_at(buffer, 0, 8), remote_at(buffer, 8));
}

/* Leaves completions in the send CQ of pair.a; the peer's receive shows when. */
static void complete_writes(uint64_t first, int count)
{
	for (int i = 0; i < count; i++)
		post_write(first + i);
	post_recv_list(pair.b, 0, NULL, 0);
	post_request(pair.a, &(struct ibv_send_wr){
		.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_FENCE,
	});
	EXPECT_OK(pair.b->recv_cq, 0);
}

static void resizing_keeps_completions(void)
{
	struct ibv_cq *cq;
	int size;

	set_up();
	cq = pair.a->send_cq;
	/* So that the completions to be kept wrap around the end of the ring. */
	for (int i = 0; i < cq->cqe - 10; i++) {
		post_write(i);
		EXPECT_OK(cq, i);
	}
	complete_writes(0, 40);
	CHECK_OK(ibv_resize_cq(cq, 1000));
	CHECK_GE(cq->cqe, 1000);
	complete_writes(40, 10);
	for (int i = 0; i < 10; i++)
		EXPECT_OK(cq, i);

	size = cq->cqe;
	CHECK_EQ(ibv_resize_cq(cq, 7), EINVAL);
	CHECK_EQ(ibv_resize_cq(cq, 0), EINVAL);
	CHECK_EQ(ibv_resize_cq(cq, device->attr.orig_attr.max_cqe + 1), EINVAL);
	CHECK_EQ(cq->cqe, size);
	CHECK_OK(ibv_resize_cq(cq, 50));
	for (int i = 10; i < 50; i++)
		EXPECT_OK(cq, i);
	EXPECT_IDLE(cq);
}

static bool finished;

static void *keep_resizing(void *cq)
{
	for (int i = 0; !__atomic_load_n(&finished, __ATOMIC_RELAXED); i++) {
		CHECK_OK(ibv_resize_cq(cq, 64 << i % 4));
		sleep_ms(1);
	}
	return NULL;
}

static void resizing_under_traffic(void)
{
	pthread_t thread;

	set_up();
	CHECK_OK(pthread_create(&thread, NULL, keep_resizing, pair.a->send_cq));
	for (unsigned long round = 0; round < scaled(50, 1000); round++) {
		for (int i = 0; i < 32; i++)
			post_write(i);
		for (int i = 0; i < 32; i++)
			EXPECT_OK(pair.a->send_cq, i);
	}
	__atomic_store_n(&finished, true, __ATOMIC_RELAXED);
	CHECK_OK(pthread_join(thread, NULL));
}

static void overrun(void)
{
	struct pair bystanders;
	struct ibv_cq *cq;

	set_up();
	cq = pair.a->send_cq;
	CHECK_OK(ibv_resize_cq(cq, 4));
	complete_writes(0, cq->cqe);
	expect_no_event(device);
	post_write(cq->cqe);
	CHECK(expect_event(device, IBV_EVENT_CQ_ERR).element.cq == cq);
	CHECK(expect_event(device, IBV_EVENT_QP_FATAL).element.qp == pair.a->qp);
	CHECK_EQ(endpoint_state(pair.a), IBV_QPS_ERR);
	/* No completion was overwritten. */
	for (int i = 0; i < cq->cqe; i++)
		EXPECT_OK(cq, i);

	bystanders = pair_new(device, IBV_QPT_RC);
	move_bytes(bystanders, IBV_WR_SEND, buffer, 0, buffer, 8, 8);
	pair_destroy(pair);
}

static void extended_polling(void)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = 8,
		.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM,
	};
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC, .cap = { 4, 4, 1, 1, 0 } };
	struct ibv_poll_cq_attr poll = {};
	struct ibv_cq_ex *cq;

	set_up();
	cq = CHECK_PTR(ibv_create_cq_ex(device->context, &attr));
	init.send_cq = ibv_cq_ex_to_cq(cq);
	init.recv_cq = init.send_cq;
	pair.b->qp = CHECK_PTR(ibv_create_qp(device->pd, &init));
	pair_reconnect(pair);

	CHECK_EQ(ibv_start_poll(cq, &poll), ENOENT);
	deliver(IBV_WR_SEND_WITH_IMM, 0);
	WAIT_FOR(!ibv_start_poll(cq, &poll));
	CHECK_EQ(cq->status, IBV_WC_SUCCESS);
	CHECK_EQ(cq->wr_id, 1);
	CHECK_EQ(ibv_wc_read_opcode(cq), IBV_WC_RECV);
	CHECK_EQ(ibv_wc_read_byte_len(cq), 2 * PAGE);
	CHECK_EQ(ibv_wc_read_imm_data(cq), htobe32(77));
	CHECK_EQ(ibv_wc_read_qp_num(cq), pair.b->qp->qp_num);
	ibv_end_poll(cq);
}

int main(void)
{
	ktap_run(one_event_per_request, "each request for notification gives one event");
	ktap_run(solicited_events, "solicited events");
	ktap_run(resizing_keeps_completions, "resizing keeps completions");
	ktap_run(resizing_under_traffic, "resizing under traffic loses nothing");
	ktap_run(overrun, "an overrun fails the CQ and its QP, and nothing else");
	ktap_run(extended_polling, "the extended polling API");
	return ktap_done();
}
