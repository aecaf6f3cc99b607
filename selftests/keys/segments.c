// SPDX-License-Identifier: GPL-2.0
/*
 * One limit sets both the longest DMA segment and the longest SGE. The harness
 * fails the run if DMA debugging objects to a segment.
 *
 * ferrule-run:
 * ferrule-run: module="max_seg_size=65536"
 * ferrule-run: module="max_seg_size=262144 local_copy=0"
 */
#include <sys/param.h>

#include "keys.h"
#include "mapping.h"
#include "selftest.h"

static size_t limit;

static void huge_page_segments(void)
{
	struct device *device = device_open();
	uint64_t counted = counter(device, "dma_segments");
	struct buffer *region = buffer_over(device, PINNED, map_hugetlb(HUGE_PAGE), HUGE_PAGE);
	size_t segments = howmany(HUGE_PAGE, limit), length = MIN(limit, HUGE_PAGE - 1);

	CHECK_EQ(key_info(device, region->mr->lkey).segments, segments);
	CHECK_EQ(counter(device, "dma_segments") - counted, segments);
	device_writes(pair_new(device, IBV_QPT_RC), region, HUGE_PAGE - length, length, 1);
	CHECK_PATTERN(region->data + HUGE_PAGE - length, length, 1);
}

static uint64_t page_size_of(struct pair pair, uint8_t *start, size_t length, uint64_t iova)
{
	struct device *device = pair.a->device;
	struct ibv_mr *mr = CHECK_PTR(ibv_reg_mr_iova2(device->pd, start, length, iova,
						       ACCESS_ALL));
	uint64_t size = key_info(device, mr->lkey).page_size;
	size_t step = MIN(limit, 200001);

	for (size_t at = 0; at + step <= length; at += 5 * step) {
		device_writes(pair, buffer_at_iova(mr, iova), at, step, iova + at);
		CHECK_PATTERN(start + at, step, iova + at);
	}
	CHECK_OK(ibv_dereg_mr(mr));
	return size;
}

static void largest_page_size(void)
{
	struct pair pair = pair_new(device_open(), IBV_QPT_RC);
	uint8_t *huge = map_hugetlb(2 * HUGE_PAGE);
	size_t length = 2 * HUGE_PAGE;

	CHECK_GE(page_size_of(pair, huge, length, GIB), HUGE_PAGE);
	CHECK_GE(page_size_of(pair, huge + 12345, length - 20000, GIB + 12345), HUGE_PAGE);
	/* A block's IOVA and its physical address must agree below the page size. */
	CHECK_EQ(page_size_of(pair, huge, length, GIB + 64 * KIB), 64 * KIB);
	CHECK_EQ(page_size_of(pair, huge, length, GIB + PAGE), PAGE);
}

static void longest_sge(void)
{
	struct device *device = device_open();
	struct pair pair = pair_new(device, IBV_QPT_RC);
	/* On demand, so that the default limit needs no memory. */
	struct buffer *from = buffer_over(device, ODP, map_anonymous(limit + PAGE), limit + PAGE);
	struct buffer *to = buffer_over(device, ODP, map_anonymous(limit + PAGE), limit + PAGE);
	size_t length = MIN(limit, 4 * MIB);

	pattern_fill(from->data, length, 1);
	CHECK_EQ(transfer(pair.a, IBV_WR_RDMA_WRITE, local_at(from, 0, limit + 1),
			  remote_at(to, 0)), IBV_WC_LOC_LEN_ERR);
	pair_reconnect(pair);
	CHECK_EQ(transfer(pair.a, IBV_WR_RDMA_READ, local_at(to, 0, limit + 1),
			  remote_at(from, 0)), IBV_WC_LOC_LEN_ERR);
	CHECK_PATTERN(to->data, length, 0);

	pair_reconnect(pair);
	move_bytes(pair, IBV_WR_RDMA_WRITE, to, 0, from, 0, length);
	CHECK_PATTERN(to->data, length, 1);
}

static void limit_is_per_sge(void)
{
	struct device *device = device_open();
	struct pair pair = pair_new(device, IBV_QPT_RC);
	struct buffer *from = buffer_new(device, PINNED, 2 * limit);
	struct buffer *to = buffer_new(device, PINNED, 2 * limit);
	struct ibv_sge halves[] = { local_at(from, 0, limit), local_at(from, limit, limit) };
	struct ibv_send_wr request = make_request(pair.a, IBV_WR_RDMA_WRITE, halves,
						  remote_at(to, 0));

	buffer_fill(from, 1);
	request.num_sge = 2;
	post_request(pair.a, &request);
	EXPECT_OK(pair.a->send_cq, 0);
	check_buffer(to, 1);

	post_recv(pair.b, 1, local_at(to, 0, limit + 1));
	post_send(pair.a, 2, IBV_WR_SEND, halves[1], NO_REMOTE);
	EXPECT_WC(pair.b->recv_cq, 1, IBV_WC_LOC_LEN_ERR);
	check_buffer(to, 1);
}

int main(void)
{
	limit = module_parameter("max_seg_size");
	ktap_run(huge_page_segments, "a huge page maps as %zu segment(s)",
		 howmany(HUGE_PAGE, limit));
	ktap_run(longest_sge, "an SGE over %zu bytes is a length error", limit);
	if (limit < HUGE_PAGE)
		ktap_run(limit_is_per_sge, "the limit binds each SGE, of receives too");
	else
		ktap_run(largest_page_size, "a region uses the largest page size that fits");
	release_huge_pages();
	return ktap_done();
}
