// SPDX-License-Identifier: GPL-2.0
/*
 * The failures that root can inject reach an application as real ones would.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include <stdio.h>

#include "spare.h"

#define KNOBS "/sys/kernel/debug/ferrule/"

enum { SIZE = 30 * PAGE };

static const char *point;

static struct device *device;
static struct pair pair;
static struct buffer *from, *to;

static void set_up(struct device *opened, enum paging paging)
{
	struct qp_options options = qp_defaults(IBV_QPT_RC);

	options.timeout = 14;
	device = opened;
	pair = pair_create(device, &options);
	from = buffer_new(device, PINNED, SIZE);
	to = buffer_new(device, paging, SIZE);
	buffer_fill(from, 1);
}

static void set_knob(const char *knob, int value)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", value);
	write_text(text, KNOBS "%s/%s", point, knob);
}

/* Strikes @times times, or without end if that is -1. */
static void inject(int percent, int times)
{
	set_knob("verbose", 0);
	set_knob("times", times);
	set_knob("probability", percent);
}

static enum ibv_wc_status write_all(void)
{
	return transfer(pair.a, IBV_WR_RDMA_WRITE, local_at(from, 0, SIZE), remote_at(to, 0));
}

static void rc_recovers_from_loss(void)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
	};
	uint64_t resent;

	set_up(device_open(), PINNED);
	resent = counter(device, "completer_retry_err");
	inject(5, -1);
	for (unsigned long round = 0; round < scaled(15, 150); round++) {
		ktap_context("round %lu", round);
		buffer_fill(from, 1 + round);
		move_bytes(pair, opcodes[round % 3], to, 0, from, 0, SIZE);
		check_buffer(to, 1 + round);
	}
	CHECK_NE(counter(device, "completer_retry_err"), resent);
}

/* When the lost packet is the answer, the request comes again. */
static void duplicate_atomic_is_not_executed(void)
{
	struct ibv_send_wr request;
	struct ibv_sge result;
	uint64_t duplicates;

	set_up(device_open(), PINNED);
	duplicates = counter(device, "duplicate_request");
	result = local_at(from, 0, 8);
	request = make_request(pair.a, IBV_WR_ATOMIC_FETCH_AND_ADD, &result, remote_at(to, 0));
	request.wr.atomic.compare_add = 1;
	inject(10, -1);
	for (uint64_t sum = 0; counter(device, "duplicate_request") - duplicates < 3; sum++) {
		post_request(pair.a, &request);
		EXPECT_OK(pair.a->send_cq, 0);
		CHECK_EQ(*(uint64_t *)from->data, sum);
		CHECK_EQ(*(uint64_t *)to->data, sum + 1);
	}
}

static void total_loss_spends_the_retries(void)
{
	set_up(device_open(), PINNED);
	inject(100, -1);
	CHECK_EQ(write_all(), IBV_WC_RETRY_EXC_ERR);
	check_buffer(to, 0);
}

static void qp_fails(void)
{
	set_up(device_open(), PINNED);
	inject(100, 1);
	CHECK_NE(write_all(), IBV_WC_SUCCESS);
	CHECK_EQ(endpoint_state(pair.a), IBV_QPS_ERR);
	check_buffer(to, 0);
	pair_reconnect(pair);
	CHECK_EQ(write_all(), IBV_WC_SUCCESS);
	check_buffer(to, 1);
}

static void registration_fails(void)
{
	set_up(device_open(), PINNED);
	inject(100, 2);
	CHECK(!ibv_reg_mr(device->pd, to->data, SIZE, 0) && errno == ENOMEM);
	CHECK(!ibv_reg_mr(device->pd, to->data, SIZE, IBV_ACCESS_ON_DEMAND) && errno == ENOMEM);
	CHECK_PTR(ibv_reg_mr(device->pd, to->data, SIZE, 0));
}

static void fault_is_slow(void)
{
	uint64_t start;

	set_up(device_open(), ODP);
	inject(100, 1);
	start = now_ms();
	CHECK_EQ(write_all(), IBV_WC_SUCCESS);
	CHECK_GE(now_ms() - start, 100);
	CHECK_EQ(read_number(KNOBS "slow_fault/times"), 0);
	check_buffer(to, 1);
}

static void device_fails(void)
{
	struct ibv_async_event event;

	set_up(spare_open(), PINNED);
	post_recv(pair.b, 1, local_at(to, 0, SIZE));
	write_text("1", KNOBS SPARE_DEVICE "/fatal");
	do {
		CHECK_OK(ibv_get_async_event(device->context, &event));
		ibv_ack_async_event(&event);
	} while (event.event_type != IBV_EVENT_DEVICE_FATAL);
	EXPECT_WC(pair.b->recv_cq, 1, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQ(endpoint_state(pair.a), IBV_QPS_ERR);
}

static void run(const char *name, void (*test)(void), const char *title)
{
	point = name;
	ktap_run(test, "%s: %s", name, title);
	set_knob("probability", 0);
}

int main(void)
{
	ktap_time_limit = 60;
	/* The local path has no packets to lose. */
	if (!read_number(LOCAL_COPY_PARAMETER)) {
		run("fail_packet", rc_recovers_from_loss, "RC recovers from 5% loss");
		run("fail_packet", duplicate_atomic_is_not_executed, "an atomic runs once");
		run("fail_packet", total_loss_spends_the_retries, "total loss spends the retries");
	}
	run("fail_qp", qp_fails, "a request fails and takes its QP along");
	run("fail_registration", registration_fails, "registration gives ENOMEM");
	run("slow_fault", fault_is_slow, "a fault takes long and still succeeds");
	ktap_run(device_fails, "fatal: users get the event and their QPs flush");
	spare_remove();
	return ktap_done();
}
