// SPDX-License-Identifier: GPL-2.0
/*
 * However slowly its pages arrive, and at whichever end, a message finishes if
 * rnr_retry is 7.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include <stdlib.h>

#include "selftest.h"

struct scene {
	enum ibv_wr_opcode opcode;
	bool slow_source, slow_target;
	struct pair pair;
	struct buffer *from, *to;
};

static struct scene scenes[] = {
	{ .opcode = IBV_WR_RDMA_WRITE, .slow_target = true },
	{ .opcode = IBV_WR_RDMA_WRITE, .slow_source = true },
	{ .opcode = IBV_WR_SEND, .slow_target = true },
	{ .opcode = IBV_WR_SEND, .slow_source = true },
	{ .opcode = IBV_WR_RDMA_READ, .slow_target = true },
	{ .opcode = IBV_WR_RDMA_READ, .slow_source = true },
	{ .opcode = IBV_WR_RDMA_WRITE, .slow_source = true, .slow_target = true },
};

#define for_each_scene(scene) \
	for (struct scene *scene = scenes; scene < scenes + ARRAY_SIZE(scenes); scene++)

static unsigned int pages, page_ms;

static struct buffer *make_buffer(struct device *device, bool slow, uint64_t seed)
{
	struct buffer *buffer = buffer_new(device, slow ? ODP : PINNED, pages * PAGE);
	void *contents = slow ? CHECK_PTR(malloc(buffer->length)) : buffer->data;

	pattern_fill(contents, buffer->length, seed);
	if (slow)
		stall_trickle(stall_begin(buffer->data, buffer->length), contents, page_ms);
	return buffer;
}

static void describe(const struct scene *scene)
{
	ktap_context("%s from %s pages to %s pages", opcode_name(scene->opcode),
		     scene->slow_source ? "slow" : "pinned", scene->slow_target ? "slow" : "pinned");
}

/* All scenes run at once, each on its own pair, so that they wait together. */
static void messages_finish(void)
{
	struct qp_options options = qp_defaults(IBV_QPT_RC);
	struct device *device = device_open();
	struct path_mark mark = path_mark(device);

	/* A requester that hears nothing gives up after about 3 s, well before the last page. */
	options.timeout = 15;
	for_each_scene(scene) {
		scene->pair = pair_create(device, &options);
		scene->from = make_buffer(device, scene->slow_source, 1);
		scene->to = make_buffer(device, scene->slow_target, 2);
	}
	for_each_scene(scene)
		post_move(scene->pair, 1, scene->opcode, scene->to, 0, scene->from, 0, pages * PAGE);
	for_each_scene(scene) {
		struct ibv_wc wc;

		describe(scene);
		CHECK(poll_within(scene->pair.a->send_cq, patience_ms() + 4 * pages * page_ms, &wc));
		if (wc.status)
			FAIL("it completed with '%s'", ibv_wc_status_str(wc.status));
		if (scene->opcode == IBV_WR_SEND)
			CHECK_EQ(EXPECT_OK(scene->pair.b->recv_cq, 1).byte_len, pages * PAGE);
		check_buffer(scene->to, 1);
	}
	check_path(device, mark);
}

static void run(unsigned int count, unsigned int ms)
{
	pages = count;
	page_ms = ms;
	ktap_run(messages_finish, "messages finish when %u pages take %u ms each", count, ms);
}

int main(void)
{
	run(128, 40);
	/* Each of these outlasts the time for which a responder keeps packets. */
	run(3, 700);
	if (long_form()) {
		run(1024, 10);
		run(32, 300);
	}
	return ktap_done();
}
