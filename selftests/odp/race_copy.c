// SPDX-License-Identifier: GPL-2.0
/*
 * Invalidations against copies in flight. Once mmap() has replaced a page, the
 * device must be done with the old one.
 *
 * Every page of the regions has two frames in a file, and a rival thread flips
 * pages from one to the other while two transfers run in opposite directions.
 * It then does what the next owner of a freed page would. It scribbles on a
 * frame that was a source, so that a stale read arrives as wrong bytes. It
 * takes the bytes out of a frame that was a destination, so that a late write
 * is missing from the result.
 *
 * ferrule-run: timeout=600
 * ferrule-run: module="local_copy=0" timeout=600
 * ferrule-run: provider=ferrule timeout=600
 */
#include <string.h>

#include "mapping.h"
#include "rival.h"
#include "selftest.h"

/* In memory order: side 0's source and destination, then side 1's. */
enum { RUN = 32, PAGES = 4 * RUN, MOST_FLIPS = 48, SCRIBBLE = 0xdb };

#define LENGTH (RUN * PAGE)
#define WORDS (PAGE / 8)

static enum paging paging;
static bool one_region;
static uint8_t *memory, *frames;
static int file;
static bool flipped[PAGES];
static uint64_t contents[2 * RUN][WORDS], salvaged[PAGES][WORDS];
static const uint64_t zeros[WORDS];

static bool is_source(int page)
{
	return page / RUN % 2 == 0;
}

/* What a source page always holds, and what a destination page must end up with. */
static uint64_t *contents_of(int page)
{
	int side = page / (2 * RUN);

	return contents[(is_source(page) ? side : !side) * RUN + page % RUN];
}

static size_t frame_offset(int page, bool second)
{
	return (second * PAGES + page) * PAGE;
}

static uint64_t *frame(int page, bool second)
{
	return (uint64_t *)(frames + frame_offset(page, second));
}

static void salvage(int page, uint64_t *from)
{
	for (size_t i = WORDS; i--;) {
		salvaged[page][i] |= from[i];
		from[i] = 0;
	}
}

static void flip(int page)
{
	uint64_t *old = frame(page, flipped[page]), *new = frame(page, !flipped[page]);

	if (is_source(page))
		memcpy(new, contents_of(page), PAGE);
	else
		CHECK_SAME(new, zeros, PAGE);
	flipped[page] = !flipped[page];
	map_shared(memory + page * PAGE, PAGE, file, frame_offset(page, flipped[page]));
	if (is_source(page))
		memset(old, SCRIBBLE, PAGE);
	else
		salvage(page, old);
}

static void flip_some(uint64_t *random)
{
	jitter(random, 300);
	for (int flips = 1 + random_below(random, MOST_FLIPS); flips; flips--)
		flip(random_below(random, PAGES));
}

static void check_and_clear_destinations(void)
{
	for (int page = 0; page < PAGES; page++) {
		if (is_source(page))
			continue;
		salvage(page, frame(page, flipped[page]));
		CHECK_SAME(salvaged[page], contents_of(page), PAGE);
		memset(salvaged[page], 0, PAGE);
	}
}

static void post(struct endpoint *requester, struct endpoint *responder, enum ibv_wr_opcode opcode,
		 struct buffer *to, struct buffer *from)
{
	if (opcode == IBV_WR_SEND)
		post_recv(responder, 0, local_at(to, LENGTH, LENGTH));
	if (opcode == IBV_WR_RDMA_READ)
		post_send(requester, 0, opcode, local_at(to, LENGTH, LENGTH), remote_at(from, 0));
	else
		post_send(requester, 0, opcode, local_at(from, 0, LENGTH), remote_at(to, LENGTH));
}

static void race(unsigned long invalidations)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND,
	};
	struct device *device = device_open();
	struct pair pair = pair_new(device, IBV_QPT_RC);
	struct path_mark mark = path_mark(device);
	struct buffer *sides[2];
	struct ibv_sge warm[2];
	uint64_t goal;

	file = memory_file(2 * PAGES * PAGE);
	frames = map_shared(NULL, 2 * PAGES * PAGE, file, 0);
	memory = map_shared(NULL, PAGES * PAGE, file, 0);
	pattern_fill(contents, sizeof(contents), 1);
	for (int page = 0; page < PAGES; page++)
		if (is_source(page))
			memcpy(frame(page, false), contents_of(page), PAGE);
	sides[0] = buffer_over(device, paging, memory, (one_region ? 4 : 2) * LENGTH);
	sides[1] = one_region ? buffer_at_iova(sides[0]->mr, (uintptr_t)memory + 2 * LENGTH) :
				buffer_over(device, paging, memory + 2 * LENGTH, 2 * LENGTH);
	for (int i = 0; i < 2; i++)
		warm[i] = local_at(sides[i], 0, 2 * LENGTH);

	rival_start(flip_some);
	goal = counter(device, "page_invalidations") + invalidations;
	for (size_t round = 0; round % 32 || counter(device, "page_invalidations") < goal; round++) {
		enum ibv_wr_opcode opcode = opcodes[round % ARRAY_SIZE(opcodes)];

		ktap_context("round %zu, %s", round, opcode_name(opcode));
		/* Warm pages make for the longest copies, and cold ones for racing faults. */
		if (round % 4)
			CHECK_OK(ibv_advise_mr(device->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
					       IBV_ADVISE_MR_FLAG_FLUSH, warm, 2));
		rival_go();
		post(pair.a, pair.b, opcode, sides[1], sides[0]);
		post(pair.b, pair.a, opcode, sides[0], sides[1]);
		EXPECT_OK(pair.a->send_cq, 0);
		EXPECT_OK(pair.b->send_cq, 0);
		if (opcode == IBV_WR_SEND) {
			EXPECT_OK(pair.a->recv_cq, 0);
			EXPECT_OK(pair.b->recv_cq, 0);
		}
		rival_wait();
		check_and_clear_destinations();
	}
	check_path(device, mark);
}

static unsigned long share;

static void race_share(void)
{
	race(share);
}

int main(void)
{
	unsigned long total = debug_kernel() ? 4000 : scaled(10000, 100000);

	ktap_time_limit = 400;
	paging = ODP;
	share = total / 2;
	ktap_run(race_share, "%lu invalidations, two regions", share);
	one_region = true;
	share = total / 4;
	ktap_run(race_share, "%lu invalidations, one region at both ends", share);
	paging = IMPLICIT;
	ktap_run(race_share, "%lu invalidations, one implicit region", share);
	return ktap_done();
}
