// SPDX-License-Identifier: GPL-2.0
/*
 * RC SEND, WRITE and READ move exactly the right bytes, and no others.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 * ferrule-run: provider=ferrule
 */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "selftest.h"

enum { MAX_SGES = 32, BATCH = 48 };

static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };
static enum ibv_wr_opcode opcode;
static enum paging paging;

/* Checks every byte of the destination, so a stray one shows wherever it lands. */
static void move_and_compare(struct pair pair, struct buffer *to, size_t to_offset,
			     struct buffer *from, size_t from_offset, uint32_t length)
{
	ktap_context("%s of %u bytes from offset %zu to offset %zu", opcode_name(opcode), length,
		     from_offset, to_offset);
	move_bytes(pair, opcode, to, to_offset, from, from_offset, length);
	CHECK_SAME(to->data + to_offset, from->data + from_offset, length);
	memset(to->data + to_offset, 0, length);
	check_buffer(to, 0);
}

static void lengths_around_each_mtu(void)
{
	struct device *device = device_open();
	struct buffer *from = buffer_create(device, paging, 4093, 4 * PAGE, ACCESS_ALL);
	struct buffer *to = buffer_create(device, paging, 1, 4 * PAGE, ACCESS_ALL);
	struct qp_options options = qp_defaults(IBV_QPT_RC);
	struct path_mark mark = path_mark(device);

	CHECK_EQ(device->mtu, IBV_MTU_4096);
	buffer_fill(from, 1);
	for (options.mtu = IBV_MTU_256; options.mtu <= IBV_MTU_4096; options.mtu++) {
		struct pair pair = pair_create(device, &options);
		uint32_t mtu = 128 << options.mtu;

		move_and_compare(pair, to, 0, from, 0, 0);
		for (uint32_t packets = 1; packets <= 3; packets++)
			for (int extra = -1; extra <= 2; extra++)
				move_and_compare(pair, to, 7, from, 2, packets * mtu + extra);
		pair_destroy(pair);
	}
	check_buffer(from, 1);
	check_path(device, mark);
}

static void both_ends_of_a_region(void)
{
	struct device *device = device_open();
	struct pair pair = pair_new(device, IBV_QPT_RC);
	size_t size = 2 * PAGE + 11;
	struct buffer *from = buffer_create(device, paging, 4095, size, ACCESS_ALL);
	struct buffer *to = buffer_create(device, paging, 4090, size, ACCESS_ALL);

	buffer_fill(from, 1);
	for (uint32_t length = 1; length <= 17; length++) {
		move_and_compare(pair, to, 0, from, size - length, length);
		move_and_compare(pair, to, size - length, from, 0, length);
	}
	move_and_compare(pair, to, 0, from, 0, size);
}

static void longer_than_any_window(void)
{
	struct device *device = device_open();
	struct pair pair = pair_new(device, IBV_QPT_RC);
	size_t size = scaled(3, 32) * MIB + 1;
	struct buffer *from = buffer_create(device, paging, 333, size, ACCESS_ALL);
	struct buffer *to = buffer_create(device, paging, 2049, size, ACCESS_ALL);
	struct path_mark mark = path_mark(device);

	buffer_fill(from, 1);
	move_bytes(pair, opcode, to, 0, from, 0, size);
	CHECK_SAME(to->data, from->data, size);
	check_guards(to);
	check_path(device, mark);
}

/* Cuts @length bytes into disjoint pieces, some empty, that run backwards through the buffer. */
static int scatter(struct ibv_sge *list, int most, const struct buffer *buffer, uint32_t length,
		   uint64_t *random)
{
	int count = 1 + random_below(random, most);
	size_t end = buffer->length;

	for (int i = 0; i < count; i++) {
		uint32_t piece = random_below(random, 2 * length / (count - i) + 1);

		piece = i == count - 1 ? length : MIN(piece, length);
		if (i < count - 1 && !random_below(random, 8))
			piece = 0;
		end -= piece + random_below(random, 100);
		list[i] = local_at(buffer, end, piece);
		length -= piece;
	}
	return count;
}

/* Copies the bytes that a list names to @bytes, and zeroes them if asked. */
static void gather(uint8_t *bytes, const struct ibv_sge *list, int count, bool clear)
{
	for (int i = 0; i < count; bytes += list[i++].length) {
		memcpy(bytes, (void *)list[i].addr, list[i].length);
		if (clear)
			memset((void *)list[i].addr, 0, list[i].length);
	}
}

static void random_scatter_lists(void)
{
	enum { LONGEST = 5 * PAGE };
	static uint8_t sent[LONGEST], received[LONGEST];
	struct device *device = device_open();
	struct buffer *from = buffer_create(device, paging, 77, LONGEST + PAGE, ACCESS_ALL);
	struct buffer *to = buffer_create(device, paging, 3001, LONGEST + PAGE, ACCESS_ALL);
	struct qp_options options = qp_defaults(IBV_QPT_RC);
	bool reads = opcode == IBV_WR_RDMA_READ;
	uint64_t random = random_seed();
	struct pair pair;

	options.cap.max_send_sge = MAX_SGES;
	options.cap.max_recv_sge = MAX_SGES;
	options.mtu = IBV_MTU_1024;
	pair = pair_create(device, &options);
	buffer_fill(from, 1);

	for (unsigned long round = 0; round < scaled(40, 400); round++) {
		uint32_t length = 1 + random_below(&random, round % 2 ? LONGEST : 100);
		struct ibv_sge sources[MAX_SGES], targets[MAX_SGES], remote;
		int source_count = scatter(sources, reads ? 1 : MAX_SGES, from, length, &random);
		int target_count = scatter(targets, opcode == IBV_WR_RDMA_WRITE ? 1 : MAX_SGES, to,
					   length, &random);
		struct ibv_send_wr request;

		ktap_context("round %lu: %u bytes, %d to %d SGEs", round, length, source_count,
			     target_count);
		remote = reads ? sources[0] : targets[0];
		remote.lkey = (reads ? from : to)->mr->rkey;
		request = make_request(pair.a, opcode, reads ? targets : sources, remote);
		request.num_sge = reads ? target_count : source_count;
		if (opcode == IBV_WR_SEND)
			post_recv_list(pair.b, 0, targets, target_count);
		post_request(pair.a, &request);
		EXPECT_OK(pair.a->send_cq, 0);
		if (opcode == IBV_WR_SEND)
			CHECK_EQ(EXPECT_OK(pair.b->recv_cq, 0).byte_len, length);

		gather(sent, sources, source_count, false);
		gather(received, targets, target_count, true);
		CHECK_SAME(received, sent, length);
		check_buffer(to, 0);
	}
}

static void connected_to_itself(void)
{
	struct device *device = device_open();
	struct qp_options options = qp_defaults(IBV_QPT_RC);
	struct endpoint *self = endpoint_create(device, &options);
	struct buffer *from = buffer_new(device, ODP, 3 * PAGE);
	struct buffer *to = buffer_new(device, ODP, 3 * PAGE);

	endpoint_connect(self, endpoint_address(self));
	buffer_fill(from, 1);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		opcode = opcodes[i];
		move_and_compare((struct pair){ self, self }, to, 1, from, 2, 2 * PAGE + 3);
	}
}

static void region_with_its_own_iova(void)
{
	const uint64_t iova = 0x7700000000 + 5;
	struct device *device = device_open();
	struct pair pair = pair_new(device, IBV_QPT_RC);
	struct buffer *from = buffer_new(device, PINNED, 3 * PAGE);
	struct buffer *to = buffer_create(device, PINNED, 5, 3 * PAGE, ACCESS_ALL);
	struct ibv_mr *mr = CHECK_PTR(ibv_reg_mr_iova(device->pd, to->data, to->length, iova,
						      ACCESS_ALL));
	struct ibv_sge remote = { .addr = iova, .lkey = mr->rkey };

	buffer_fill(from, 1);
	CHECK_EQ(transfer(pair.a, IBV_WR_RDMA_WRITE, local_at(from, 0, 3 * PAGE), remote),
		 IBV_WC_SUCCESS);
	check_buffer(to, 1);
	remote.addr = (uintptr_t)to->data;
	CHECK_EQ(transfer(pair.a, IBV_WR_RDMA_WRITE, local_at(from, 1, 8), remote),
		 IBV_WC_REM_ACCESS_ERR);
	check_buffer(to, 1);
}

/* Deep queues of mixed requests, in both directions at once, within one region. */
static void mixed_requests_complete_in_order(void)
{
	enum { SLOT = 3 * PAGE, HALF = 2 * BATCH * SLOT };
	static const enum ibv_wc_opcode completions[] = {
		IBV_WC_SEND, IBV_WC_RDMA_WRITE, IBV_WC_RDMA_READ
	};
	struct device *device = device_open();
	struct pair pair = pair_new(device, IBV_QPT_RC);
	struct endpoint *ends[] = { pair.a, pair.b };
	struct buffer *buffer = buffer_create(device, paging, 9, 2 * HALF, ACCESS_ALL);
	uint64_t random = random_seed();

	pattern_fill(buffer->data, HALF, 1);
	for (unsigned long round = 0; round < scaled(3, 30); round++) {
		uint32_t lengths[2 * BATCH], kinds[2 * BATCH];

		for (int i = 0; i < 2 * BATCH; i++) {
			size_t from = i * SLOT, to = HALF + i * SLOT;

			lengths[i] = random_below(&random, SLOT);
			kinds[i] = random_below(&random, ARRAY_SIZE(opcodes));
			opcode = opcodes[kinds[i]];
			if (opcode == IBV_WR_SEND)
				post_recv(ends[!(i % 2)], i, local_at(buffer, to, SLOT));
			if (opcode == IBV_WR_RDMA_READ)
				post_send(ends[i % 2], i, opcode, local_at(buffer, to, lengths[i]),
					  remote_at(buffer, from));
			else
				post_send(ends[i % 2], i, opcode, local_at(buffer, from, lengths[i]),
					  remote_at(buffer, to));
		}
		for (int i = 0; i < 2 * BATCH; i++) {
			struct ibv_wc wc = EXPECT_OK(ends[i % 2]->send_cq, i);
			uint8_t *to = buffer->data + HALF + i * SLOT;

			CHECK_EQ(wc.opcode, completions[kinds[i]]);
			CHECK_EQ(wc.qp_num, ends[i % 2]->qp->qp_num);
			if (wc.opcode == IBV_WC_RDMA_READ)
				CHECK_EQ(wc.byte_len, lengths[i]);
			if (wc.opcode == IBV_WC_SEND)
				CHECK_EQ(EXPECT_OK(ends[!(i % 2)]->recv_cq, i).byte_len, lengths[i]);
			CHECK_SAME(to, to - HALF, lengths[i]);
			memset(to, 0, lengths[i]);
		}
		CHECK_PATTERN(buffer->data + HALF, HALF, 0);
	}
	check_guards(buffer);
}

int main(void)
{
	for (paging = PINNED; paging < PAGINGS; paging++) {
		const char *memory = paging_names[paging];

		for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
			const char *name = opcode_name(opcodes[i]);

			opcode = opcodes[i];
			ktap_run(lengths_around_each_mtu, "%s, %s: around each MTU", name, memory);
			ktap_run(both_ends_of_a_region, "%s, %s: ends of a region", name, memory);
			ktap_run(random_scatter_lists, "%s, %s: scatter lists", name, memory);
			ktap_run(longer_than_any_window, "%s, %s: a long message", name, memory);
		}
		ktap_run(mixed_requests_complete_in_order, "mixed, %s: both ways at once", memory);
	}
	ktap_run(connected_to_itself, "a QP connected to itself");
	ktap_run(region_with_its_own_iova, "a region is addressed by its IOVA alone");
	return ktap_done();
}
