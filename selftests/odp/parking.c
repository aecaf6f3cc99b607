// SPDX-License-Identifier: GPL-2.0
/*
 * A slow fault, made with userfaultfd, holds up its own QP and nothing else,
 * and costs that QP neither data, order nor retries.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 * ferrule-run: provider=ferrule
 */
#include "mapping.h"
#include "selftest.h"

#define LENGTH (8 * PAGE)

enum { FOLLOWERS = 4, SHORT_MS = 1, LONG_MS = 2000 };

/* One transfer that meets the fault, with more queued behind it. */
struct scene {
	enum ibv_wr_opcode opcode;
	bool at_source;
	struct pair pair;
	struct buffer *from, *to, *later_from, *later_to;
	struct stall stall;
};

static struct scene scenes[] = {
	{ .opcode = IBV_WR_SEND, .at_source = true }, { .opcode = IBV_WR_SEND },
	{ .opcode = IBV_WR_RDMA_WRITE, .at_source = true }, { .opcode = IBV_WR_RDMA_WRITE },
	{ .opcode = IBV_WR_RDMA_READ, .at_source = true }, { .opcode = IBV_WR_RDMA_READ },
};

#define for_each_scene(scene) \
	for (struct scene *scene = scenes; scene < scenes + ARRAY_SIZE(scenes); scene++)

static struct device *device;

static void describe(const struct scene *scene)
{
	ktap_context("%s with a fault at its %s", opcode_name(scene->opcode),
		     scene->at_source ? "source" : "destination");
}

static void prepare(struct scene *scene, const struct qp_options *options)
{
	describe(scene);
	scene->pair = pair_create(device, options);
	scene->from = buffer_new(device, scene->at_source ? ODP : PINNED, LENGTH);
	scene->to = buffer_new(device, scene->at_source ? PINNED : ODP, LENGTH);
	scene->later_from = buffer_new(device, PINNED, FOLLOWERS * PAGE);
	scene->later_to = buffer_new(device, PINNED, PAGE);
	buffer_fill(scene->from, 1);
	buffer_fill(scene->later_from, 2);

	/* The second half, so that the fault interrupts a message that has begun. */
	if (scene->at_source)
		pattern_fill(scene->from->data + LENGTH / 2, LENGTH / 2, 3);
	scene->stall = stall_begin((scene->at_source ? scene->from : scene->to)->data + LENGTH / 2,
				   LENGTH / 2);
}

static void begin(struct scene *scene)
{
	struct endpoint *requester = scene->pair.a;

	describe(scene);
	if (scene->opcode == IBV_WR_SEND)
		post_recv(scene->pair.b, 0, local_at(scene->to, 0, LENGTH));
	if (scene->opcode == IBV_WR_RDMA_READ)
		post_send(requester, 0, scene->opcode, local_at(scene->to, 0, LENGTH),
			  remote_at(scene->from, 0));
	else
		post_send(requester, 0, scene->opcode, local_at(scene->from, 0, LENGTH),
			  remote_at(scene->to, 0));
	/* They all write one page, so the last must win. */
	for (int i = 0; i < FOLLOWERS; i++)
		post_send(requester, 1 + i, IBV_WR_RDMA_WRITE,
			  local_at(scene->later_from, i * PAGE, PAGE),
			  remote_at(scene->later_to, 0));
	stall_wait(&scene->stall);
}

static void check_waiting(struct scene *scene)
{
	struct ibv_wc wc;

	describe(scene);
	CHECK_EQ(ibv_poll_cq(scene->pair.a->send_cq, 1, &wc), 0);
	CHECK_EQ(ibv_poll_cq(scene->pair.b->recv_cq, 1, &wc), 0);
	/* Only a READ may be overtaken by a later WRITE. */
	if (scene->opcode != IBV_WR_RDMA_READ)
		check_buffer(scene->later_to, 0);
}

static void finish(struct scene *scene)
{
	describe(scene);
	for (int i = 0; i <= FOLLOWERS; i++)
		EXPECT_OK(scene->pair.a->send_cq, i);
	if (scene->opcode == IBV_WR_SEND)
		CHECK_EQ(EXPECT_OK(scene->pair.b->recv_cq, 0).byte_len, LENGTH);
	CHECK_SAME(scene->to->data, scene->from->data, LENGTH);
	check_guards(scene->to);
	CHECK_PATTERN_FROM(scene->later_to->data, PAGE, 2, (FOLLOWERS - 1) * PAGE);
}

/* A loaded machine can stretch any fault, so each scene may try again to get a short one. */
static void short_faults(void)
{
	struct qp_options options = qp_defaults(IBV_QPT_RC);

	device = device_open();
	options.timeout = 20;
	for_each_scene(scene) {
		uint64_t naks, resent, took;

		do {
			prepare(scene, &options);
			naks = counter(device, "send_rnr_err");
			resent = counter(device, "completer_retry_err");
			took = now_ms();
			begin(scene);
			sleep_ms(SHORT_MS);
			check_waiting(scene);
			stall_release(&scene->stall, 3);
			finish(scene);
			took = now_ms() - took;
		} while (took > 100 && counter(device, "send_rnr_err") != naks);
		CHECK_EQ(counter(device, "send_rnr_err"), naks);
		if (scene->opcode != IBV_WR_RDMA_READ)
			CHECK_EQ(counter(device, "completer_retry_err"), resent);
	}
}

/* Two seconds is more than seven timeouts of 268 ms, had the fault been spending them. */
static void long_faults(void)
{
	struct qp_options options = qp_defaults(IBV_QPT_RC);
	struct buffer *warm, *cold;
	uint64_t packets, end;
	struct pair bystander;

	device = device_open();
	options.timeout = 16;
	options.retry_cnt = 4;
	bystander = pair_new(device, IBV_QPT_RC);
	warm = buffer_new(device, PINNED, PAGE);
	cold = buffer_new(device, ODP, 64 * MIB);
	for_each_scene(scene)
		prepare(scene, &options);
	for_each_scene(scene)
		begin(scene);

	/* Other QPs complete meanwhile, and so do their faults. */
	ktap_context("the bystander");
	for (int i = 1; i < 16; i++) {
		device_writes(bystander, warm, 0, PAGE, i);
		check_buffer(warm, i);
		device_writes(bystander, cold, i * 4 * MIB, PAGE, i);
		CHECK_PATTERN(cold->data + i * 4 * MIB, PAGE, i);
	}

	packets = counter(device, "sent_pkts");
	end = now_ms();
	sleep_ms(LONG_MS);
	packets = counter(device, "sent_pkts") - packets;
	ktap_context("%lu packets were sent while all waited", packets);
	CHECK_LE(packets, (now_ms() - end) * ARRAY_SIZE(scenes) / 2);

	for_each_scene(scene) {
		check_waiting(scene);
		stall_release(&scene->stall, 3);
	}
	for_each_scene(scene)
		finish(scene);
}

static void same_region_other_page(void)
{
	struct pair parked, running;
	struct buffer *region, *from;
	struct stall stall;

	device = device_open();
	parked = pair_new(device, IBV_QPT_RC);
	running = pair_new(device, IBV_QPT_RC);
	region = buffer_new(device, ODP, 8 * MIB);
	from = buffer_new(device, PINNED, PAGE);
	buffer_fill(from, 1);
	stall = stall_begin(region->data + MIB, PAGE);
	post_send(parked.a, 1, IBV_WR_RDMA_WRITE, local_at(from, 0, PAGE), remote_at(region, MIB));
	stall_wait(&stall);

	/* A stream whose window runs into the page that is held back does not wait for it. */
	for (size_t at = MIB - 64 * PAGE; at < MIB; at += PAGE)
		device_writes(running, region, at, PAGE, 2);
	device_writes(running, region, MIB + PAGE, PAGE, 2);
	/* Nor does a change to the address space. */
	map_over(region->data + 4 * MIB, PAGE);
	EXPECT_IDLE(parked.a->send_cq);

	stall_release(&stall, 0);
	EXPECT_OK(parked.a->send_cq, 1);
	CHECK_PATTERN(region->data + MIB, PAGE, 1);
}

int main(void)
{
	ktap_run(short_faults, "a fault of 1 ms on either side spends no retry");
	ktap_run(long_faults, "a fault of 2 s on either side stops no other QP and causes no storm");
	ktap_run(same_region_other_page, "a fault stops no other page of its region");
	return ktap_done();
}
