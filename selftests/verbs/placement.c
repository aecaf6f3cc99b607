// SPDX-License-Identifier: GPL-2.0
/*
 * The order in which bytes land, as another CPU sees it: the last byte of a
 * message after the rest, and each message after the one before.
 *
 * Round N sends a message whose bytes are all N, and then a flag of one byte N,
 * to the same place as every round. A watcher reads the flag, the last byte and
 * some earlier bytes, in that order. None may be older than the one before it.
 * Neither thread waits for the other, which would be slow on a busy host.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "selftest.h"

/* The target's place in its page. At this distance from the source, x86 copies backwards. */
#define SHIFT ((size_t)0x78)
#define LENGTH (4 * PAGE - 128)
#define FLAG (4 * PAGE)
#define SPAN (5 * PAGE)

static enum ibv_wr_opcode opcode;
static enum paging paging;

static struct buffer *from, *to;
static atomic_ulong round_now, rounds_seen;
static atomic_bool finished;

static uint8_t peek(size_t at)
{
	return __atomic_load_n(&to->data[at], __ATOMIC_ACQUIRE);
}

static bool older(uint8_t round, uint8_t than)
{
	return (int8_t)(round - than) < 0;
}

static void *watch(void *unused)
{
	static const size_t before_end[] = { LENGTH, 2 * PAGE, 3900, 2000, 65, 9, 2 };
	uint8_t latest = 0;

	run_on_cpu(1);
	for (size_t i = 0; !finished; i++) {
		size_t at = LENGTH - before_end[i % ARRAY_SIZE(before_end)];
		unsigned long began = round_now;
		uint8_t flag = peek(FLAG);
		uint8_t last = peek(SHIFT + LENGTH - 1);
		uint8_t earlier = peek(SHIFT + at);

		/* After a long interruption, the rounds' low bytes cannot be compared. */
		if (round_now - began > 100)
			continue;
		if (older(last, flag))
			FAIL("flag %u landed before its message, which was still %u", flag, last);
		if (older(earlier, last))
			FAIL("the last byte was %u while byte %zu was still %u", last, at, earlier);
		rounds_seen += last != latest;
		latest = last;
	}
	return unused;
}

static void play_round(struct pair pair)
{
	memset(from->data, ++round_now, LENGTH);
	/* This keeps the bytes but takes the pages from the device, whose packets then wait. */
	if (paging == ODP) {
		CHECK_SYS(mprotect(to->data, SPAN, PROT_READ));
		CHECK_SYS(mprotect(to->data, SPAN, PROT_READ | PROT_WRITE));
	}
	post_move(pair, 0, opcode, to, SHIFT, from, 0, LENGTH);
	post_move(pair, 1, opcode, to, FLAG, from, 0, 1);
	for (int id = 0; id < 2; id++) {
		EXPECT_OK(pair.a->send_cq, id);
		if (opcode == IBV_WR_SEND)
			EXPECT_OK(pair.b->recv_cq, id);
	}
}

static void bytes_land_in_order(void)
{
	struct device *device = device_open();
	struct pair pair = pair_new(device, IBV_QPT_RC);
	uint64_t faults = counter(device, "page_faults");
	struct path_mark mark = path_mark(device);
	pthread_t watcher;

	from = buffer_new(device, PINNED, LENGTH);
	to = buffer_new(device, paging, SPAN);
	buffer_fill(to, 0);
	run_on_cpu(0);
	CHECK_OK(pthread_create(&watcher, NULL, watch, NULL));
	while (rounds_seen < (paging == ODP ? scaled(100, 2000) : scaled(300, 10000)))
		play_round(pair);
	finished = true;
	CHECK_OK(pthread_join(watcher, NULL));

	CHECK_SAME(to->data + SHIFT, from->data, LENGTH);
	check_path(device, mark);
	if (paging == ODP)
		CHECK_GE(counter(device, "page_faults") - faults, round_now);
}

/* Holding back the last byte must not let the rest of the copy overwrite its source. */
static void overlapping(void)
{
	static const int distances[] = { -200, -8, -1, 0, 1, 8, 200 };
	static const uint32_t lengths[] = { 1, 2, 9, 64, 65, 1000 };
	struct device *device = device_open();
	struct pair pair = pair_new(device, IBV_QPT_RC);
	struct buffer *both = buffer_new(device, paging, PAGE);
	const size_t source = 1024;
	uint8_t wanted[PAGE];

	for (size_t d = 0; d < ARRAY_SIZE(distances); d++) {
		for (size_t l = 0; l < ARRAY_SIZE(lengths); l++) {
			size_t target = source + distances[d];

			ktap_context("%u bytes moved by %d", lengths[l], distances[d]);
			buffer_fill(both, 1);
			pattern_fill(wanted, PAGE, 1);
			memmove(wanted + target, wanted + source, lengths[l]);
			move_bytes(pair, opcode, both, target, both, source, lengths[l]);
			CHECK_SAME(both->data, wanted, PAGE);
		}
	}
}

static void relaxed_ordering(void)
{
	struct device *device = device_open();

	from = buffer_new(device, PINNED, LENGTH);
	to = buffer_create(device, PINNED, SHIFT, LENGTH, ACCESS_ALL | IBV_ACCESS_RELAXED_ORDERING);
	buffer_fill(from, 1);
	move_bytes(pair_new(device, IBV_QPT_RC), opcode, to, 0, from, 0, LENGTH);
	check_buffer(to, 1);
}

int main(void)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_RDMA_WRITE, IBV_WR_SEND, IBV_WR_RDMA_READ
	};

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		const char *name = opcode_name(opcodes[i]);

		opcode = opcodes[i];
		paging = ODP;
		ktap_run(bytes_land_in_order, "%ss that meet a fault land in order", name);
		paging = PINNED;
		ktap_run(bytes_land_in_order, "%ss land in order, the last byte last", name);
		ktap_run(overlapping, "a %s within one page may overlap its source", name);
		ktap_run(relaxed_ordering, "a %s to a region with relaxed ordering is exact", name);
	}
	return ktap_done();
}
