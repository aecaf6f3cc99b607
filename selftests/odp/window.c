// SPDX-License-Identifier: GPL-2.0
/*
 * How much one fault brings in: much for a stream, little for sparse use, and
 * never less than the transfer needs.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include "keys.h"
#include "mapping.h"
#include "selftest.h"

static enum paging paging;
static struct device *device;
static struct buffer *region;
static struct pair pair;

static void start(uint8_t *memory, size_t length)
{
	device = device_open();
	pair = pair_new(device, IBV_QPT_RC);
	region = buffer_over(device, paging, memory, length);
}

static void stream(size_t from, size_t to)
{
	for (size_t at = from; at < to; at += PAGE)
		device_writes(pair, region, at, PAGE, at + 1);
	for (size_t at = from; at < to; at += PAGE)
		CHECK_PATTERN(region->data + at, PAGE, at + 1);
}

static void sequential(void)
{
	const size_t pages = 1024;
	uint64_t faults;

	start(map_anonymous(pages * PAGE), pages * PAGE);
	faults = counter(device, "page_faults_handled");
	stream(0, pages * PAGE);
	CHECK_LE(counter(device, "page_faults_handled") - faults, pages / 16);
}

static void sparse(void)
{
	const size_t touches = 200;
	uint64_t state = random_seed();

	start(map_anonymous(GIB), GIB);
	for (size_t i = 0; i < touches; i++)
		device_writes(pair, region, random_below(&state, GIB / PAGE) * PAGE, 64, 1);
	CHECK_LE(key_info(device, region->mr->lkey).resident, 4 * touches);
	CHECK_LE(pages_in_core(region->data, GIB), 4 * touches);
}

/* By the time the stream nears the forbidden page, its window reaches past it. */
static void wide_range_fails(void)
{
	start(map_anonymous(400 * PAGE), 400 * PAGE);
	CHECK_SYS(mprotect(region->data + 201 * PAGE, PAGE, PROT_NONE));
	stream(0, 201 * PAGE);
	stream(202 * PAGE, 400 * PAGE);
}

static void stays_in_the_region(void)
{
	uint8_t *memory = map_anonymous(600 * PAGE);

	start(memory + 100 * PAGE, 201 * PAGE);
	stream(0, 201 * PAGE);
	CHECK_EQ(pages_in_core(memory, 600 * PAGE), 201);
}

static void overlapping_faults_merge(void)
{
	/* Within the first window, or one page: a longer READ is asked for in parts. */
	const size_t length = PAGE > 16 * KIB ? PAGE : 16 * KIB;
	struct buffer *sink;
	struct pair readers[8];
	struct stall stall;
	uint64_t faults, parks;

	start(map_anonymous(length), length);
	sink = buffer_new(device, PINNED, ARRAY_SIZE(readers) * length);
	stall = stall_begin(region->data, length);
	faults = counter(device, "page_faults_handled");
	parks = counter(device, "qp_parks");
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
		readers[i] = pair_new(device, IBV_QPT_RC);
		post_send(readers[i].a, i, IBV_WR_RDMA_READ, local_at(sink, i * length, length),
			  remote_at(region, 0));
	}
	WAIT_FOR(counter(device, "qp_parks") - parks >= ARRAY_SIZE(readers));
	stall_release(&stall, 1);

	for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
		EXPECT_OK(readers[i].a->send_cq, i);
		CHECK_PATTERN(sink->data + i * length, length, 1);
	}
	CHECK_EQ(counter(device, "page_faults_handled") - faults, 1);
}

int main(void)
{
	for (paging = ODP; paging <= IMPLICIT; paging++) {
		const char *name = paging_names[paging];

		ktap_run(sequential, "%s: a stream of pages takes few faults", name);
		ktap_run(sparse, "%s: sparse use stays sparse", name);
		ktap_run(wide_range_fails, "%s: a bad page in the window fails nothing", name);
		ktap_run(overlapping_faults_merge, "%s: eight QPs share one fault", name);
	}
	paging = ODP;
	ktap_run(stays_in_the_region, "the window ends with the region");
	return ktap_done();
}
