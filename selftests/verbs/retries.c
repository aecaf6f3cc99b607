// SPDX-License-Identifier: GPL-2.0
/*
 * RC waits for a late receiver, and gives up when its retries are spent.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include "selftest.h"

enum { SIZE = 3 * PAGE };
/* Encodings of the RNR timer and the ACK timeout. */
enum { RNR_1_MS = 13, RNR_41_MS = 24, TIMEOUT_17_MS = 12 };

static enum ibv_wr_opcode opcode;

static struct device *device;
static struct qp_options options;
static struct pair pair;
static struct buffer *from, *to;

static void set_up(void)
{
	device = device_open();
	pair = pair_create(device, &options);
	from = buffer_new(device, PINNED, SIZE);
	to = buffer_new(device, PINNED, SIZE);
	buffer_fill(from, 1);
}

static void post(uint64_t id)
{
	post_send(pair.a, id, opcode, local_at(from, 0, SIZE), remote_at(to, 0));
}

static void late_receive(void)
{
	uint64_t naks;

	options.min_rnr_timer = RNR_1_MS;
	/* An RNR NAK must not spend transport retries. */
	options.retry_cnt = 1;
	set_up();
	naks = counter(device, "rcvd_rnr_err");
	post(1);
	post_send(pair.a, 2, IBV_WR_RDMA_READ, local_at(from, 0, 1), remote_at(from, 0));
	/* A count of 7 means no limit. */
	WAIT_FOR(counter(device, "rcvd_rnr_err") - naks > 10);
	EXPECT_IDLE(pair.a->send_cq);

	post_recv(pair.b, 3, local_at(to, 0, SIZE));
	post_recv(pair.b, 4, local_at(to, 0, SIZE));
	EXPECT_OK(pair.a->send_cq, 1);
	EXPECT_OK(pair.a->send_cq, 2);
	CHECK_EQ(EXPECT_OK(pair.b->recv_cq, 3).byte_len, SIZE);
	EXPECT_IDLE(pair.b->recv_cq);
	check_buffer(to, 1);
}

static void rnr_retries_run_out(void)
{
	uint64_t naks, failures, start;

	options.min_rnr_timer = RNR_41_MS;
	set_up();
	for (uint8_t retries = 0; retries <= 3; retries += 3) {
		pair.a->options.rnr_retry = retries;
		pair_reconnect(pair);
		naks = counter(device, "rcvd_rnr_err");
		failures = counter(device, "retry_rnr_exceeded_err");
		start = now_ms();
		post(1);
		post(2);
		EXPECT_WC(pair.a->send_cq, 1, IBV_WC_RNR_RETRY_EXC_ERR);
		CHECK_GE(now_ms() - start, retries * 35);
		EXPECT_WC(pair.a->send_cq, 2, IBV_WC_WR_FLUSH_ERR);
		CHECK_EQ(counter(device, "rcvd_rnr_err") - naks, retries + 1);
		CHECK_EQ(counter(device, "retry_rnr_exceeded_err") - failures, 1);
		CHECK_EQ(endpoint_state(pair.a), IBV_QPS_ERR);
		CHECK_EQ(endpoint_state(pair.b), IBV_QPS_RTS);
	}
}

static void expect_timeout(void)
{
	uint64_t failures = counter(device, "retry_exceeded_err");
	uint64_t start = now_ms();

	post(1);
	post(2);
	EXPECT_WC(pair.a->send_cq, 1, IBV_WC_RETRY_EXC_ERR);
	/* The waits grow to three periods. */
	CHECK_GE(now_ms() - start, (1 + 2 + 3 + 3) * 15);
	EXPECT_WC(pair.a->send_cq, 2, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQ(counter(device, "retry_exceeded_err") - failures, 1);
	check_buffer(to, 0);
}

static void set_up_impatient(void)
{
	options.timeout = TIMEOUT_17_MS;
	options.retry_cnt = 3;
	set_up();
}

static void peer_destroyed(void)
{
	set_up_impatient();
	endpoint_destroy(pair.b);
	expect_timeout();
}

static void peer_failed(void)
{
	set_up_impatient();
	endpoint_move(pair.b, IBV_QPS_ERR);
	expect_timeout();
}

static void peer_of_another_transport(void)
{
	struct qp_options unreliable = qp_defaults(IBV_QPT_UC);

	set_up_impatient();
	endpoint_move(pair.a, IBV_QPS_RESET);
	pair_connect(pair.a, endpoint_create(device, &unreliable));
	expect_timeout();
}

static void peer_expects_another_psn(void)
{
	struct qp_address address;
	struct ibv_wc wc;

	set_up_impatient();
	address = endpoint_address(pair.a);
	address.psn -= 1000;
	endpoint_move(pair.b, IBV_QPS_RESET);
	endpoint_connect(pair.b, address);
	post(1);
	CHECK(poll_within(pair.a->send_cq, patience_ms(), &wc));
	CHECK_EQ(wc.status, IBV_WC_RETRY_EXC_ERR);
	check_buffer(to, 0);
}

static void peer_ready_late(void)
{
	options.timeout = 16;
	set_up();
	endpoint_move(pair.b, IBV_QPS_RESET);
	post(1);
	EXPECT_IDLE(pair.a->send_cq);
	endpoint_connect(pair.b, endpoint_address(pair.a));
	EXPECT_OK(pair.a->send_cq, 1);
	check_buffer(to, 1);
}

static void timeout_zero_waits_for_ever(void)
{
	struct ibv_wc wc;

	options.timeout = 0;
	options.retry_cnt = 0;
	set_up();
	endpoint_destroy(pair.b);
	post(1);
	CHECK(!poll_within(pair.a->send_cq, 200, &wc));
	endpoint_move(pair.a, IBV_QPS_ERR);
	EXPECT_WC(pair.a->send_cq, 1, IBV_WC_WR_FLUSH_ERR);
}

/* The kernel log shows it if a timer outlives its QP. */
static void destroyed_while_retrying(void)
{
	options.min_rnr_timer = 1;
	options.timeout = 8;
	set_up();
	for (unsigned long round = 0; round < scaled(30, 500); round++) {
		post(1);
		if (round % 2)
			sleep_ms(1);
		pair_destroy(pair);
		pair = pair_create(device, &options);
	}
	check_buffer(to, 0);
}

int main(void)
{
	options = qp_defaults(IBV_QPT_RC);
	opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
	ktap_run(late_receive, "WRITE with immediate waits for a receive");
	opcode = IBV_WR_SEND;
	ktap_run(late_receive, "SEND waits for a receive");
	ktap_run(rnr_retries_run_out, "RNR retries run out");
	ktap_run(destroyed_while_retrying, "QPs are destroyed while they retry");
	opcode = IBV_WR_RDMA_WRITE;
	ktap_run(peer_destroyed, "retries run out: the peer is gone");
	ktap_run(peer_failed, "retries run out: the peer has failed");
	ktap_run(peer_of_another_transport, "retries run out: the peer is UC");
	ktap_run(peer_expects_another_psn, "retries run out: the peer expects another PSN");
	ktap_run(peer_ready_late, "a retry reaches a peer that was not ready");
	ktap_run(timeout_zero_waits_for_ever, "a timeout of 0 never expires");
	return ktap_done();
}
