// SPDX-License-Identifier: GPL-2.0
/*
 * Transfers to and from memory that the device has never seen, on each side of
 * each operation.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include "keys.h"
#include "mapping.h"
#include "selftest.h"

static enum ibv_wr_opcode opcode;
static enum paging paging;
static size_t size;

static void registration_pins_nothing(void)
{
	struct device *device = device_open();
	struct buffer *region = buffer_over(device, paging, map_anonymous(16 * MIB), 16 * MIB);
	uint64_t faults = counter(device, "page_faults");
	struct pair pair = pair_new(device, IBV_QPT_RC);

	CHECK_EQ(proc_field("/proc/self/status", "VmPin"), 0);
	CHECK_EQ(pages_in_core(region->data, region->length), 0);
	CHECK_EQ(key_info(device, region->mr->lkey).resident, 0);

	device_writes(pair, region, 5 * MIB, PAGE, 1);
	CHECK_GE(counter(device, "page_faults") - faults, 1);
	faults = counter(device, "page_faults");
	device_reads(pair, region, 5 * MIB, PAGE, 1);
	CHECK_EQ(counter(device, "page_faults"), faults);
}

static void each_side_cold(void)
{
	static const size_t lengths[] = { 1, PAGE - 1, PAGE + 1, 37 * PAGE + 1234, HUGE_PAGE + 3 };
	struct device *device = device_open();
	struct pair pair = pair_new(device, IBV_QPT_RC);
	struct path_mark mark = path_mark(device);

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		/* The source, the destination, or both; the longest with both only. */
		for (int cold = lengths[i] > MIB ? 3 : 1; cold <= 3; cold++) {
			struct buffer *from = buffer_create(device, cold & 1 ? paging : PINNED,
							    PAGE - 1 - i, lengths[i], ACCESS_ALL);
			struct buffer *to = buffer_create(device, cold & 2 ? paging : PINNED,
							  1001 * i, lengths[i], ACCESS_ALL);

			ktap_context("%zu bytes, cold sides %d", lengths[i], cold);
			buffer_fill(from, cold);
			move_bytes(pair, opcode, to, 0, from, 0, lengths[i]);
			check_buffer(to, cold);
			buffer_free(from);
			buffer_free(to);
		}
	}
	check_path(device, mark);
}

/* No retry of either kind is allowed, so none can be spent on a fault. */
static struct pair pair_without_retries(struct device *device)
{
	struct qp_options options = qp_defaults(IBV_QPT_RC);

	options.retry_cnt = 0;
	options.rnr_retry = 0;
	options.timeout = 22;
	return pair_create(device, &options);
}

static void large_reads(void)
{
	struct device *device = device_open();
	struct pair pair = pair_new(device, IBV_QPT_RC);
	struct buffer *untouched = buffer_new(device, ODP, size);
	struct buffer *filled = buffer_new(device, ODP, size), *to = buffer_new(device, ODP, size);

	buffer_fill(filled, 1);
	move_bytes(pair, IBV_WR_RDMA_READ, to, 0, filled, 0, size);
	check_buffer(to, 1);
	move_bytes(pair, IBV_WR_RDMA_READ, to, 0, untouched, 0, size);
	check_buffer(to, 0);
}

static void cold_receive_is_no_missing_receive(void)
{
	struct device *device = device_open();
	struct pair pair = pair_without_retries(device);
	struct buffer *from = buffer_new(device, PINNED, 64 * KIB);
	uint64_t naks = counter(device, "send_rnr_err");

	buffer_fill(from, 1);
	for (int i = 0; i < 20; i++) {
		struct buffer *to = buffer_new(device, paging, from->length);

		move_bytes(pair, IBV_WR_SEND, to, 0, from, 0, from->length);
		check_buffer(to, 1);
		buffer_free(to);
	}
	CHECK_EQ(counter(device, "send_rnr_err"), naks);
}

static void scattered_sges(void)
{
	const size_t stride = 3 * MIB + 1111, piece = 2 * PAGE + 17;
	struct device *device = device_open();
	struct pair pair = pair_new(device, IBV_QPT_RC);
	struct buffer *from = buffer_new(device, paging, 4 * stride);
	struct buffer *to = buffer_new(device, paging, 4 * stride);
	struct ibv_sge gather[4], scatter[4];
	struct ibv_send_wr request = make_request(pair.a, IBV_WR_SEND, gather, NO_REMOTE);

	for (int i = 0; i < 4; i++) {
		pattern_fill(from->data + i * stride, piece, i + 1);
		gather[i] = local_at(from, i * stride, piece);
		scatter[i] = local_at(to, (3 - i) * stride, piece);
	}
	post_recv_list(pair.b, 1, scatter, 4);
	request.num_sge = 4;
	post_request(pair.a, &request);
	EXPECT_OK(pair.b->recv_cq, 1);
	for (int i = 0; i < 4; i++)
		CHECK_PATTERN(to->data + (3 - i) * stride, piece, i + 1);
}

static void iova_differs_from_address(void)
{
	const size_t length = HUGE_PAGE + 5 * PAGE;
	const uint64_t iova = 7 * GIB + 3 * PAGE + 99;
	struct device *device = device_open();
	uint8_t *memory = map_anonymous(length + PAGE) + 99;
	struct buffer *region;
	struct pair pair = pair_new(device, IBV_QPT_RC);

	region = buffer_at_iova(CHECK_PTR(ibv_reg_mr_iova2(device->pd, memory, length, iova,
							   ACCESS_ALL | IBV_ACCESS_ON_DEMAND)),
				iova);
	device_writes(pair, region, 0, length, 1);
	CHECK_PATTERN(memory, length, 1);
	map_over(memory - 99, length + PAGE);
	device_reads(pair, region, 0, length, 0);
}

int main(void)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
	};
	const size_t sizes[] = { MIB, MIB + 1, debug_kernel() ? 16 * MIB : 64 * MIB };

	for (paging = ODP; paging <= IMPLICIT; paging++) {
		const char *name = paging_names[paging];

		ktap_run(registration_pins_nothing, "%s: only the first access faults", name);
		for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
			opcode = opcodes[i];
			ktap_run(each_side_cold, "%s: %s with either side cold", name,
				 opcode_name(opcode));
		}
		ktap_run(cold_receive_is_no_missing_receive,
			 "%s: SEND into a cold buffer with rnr_retry 0", name);
		ktap_run(scattered_sges, "%s: each SGE faults on its own", name);
	}
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		size = sizes[i];
		ktap_run(large_reads, "READ of %zu bytes into and out of untouched memory", size);
	}
	ktap_run(iova_differs_from_address, "a region whose IOVA is not its address");
	return ktap_done();
}
