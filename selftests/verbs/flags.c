// SPDX-License-Identifier: GPL-2.0
/*
 * What a request can carry or ask for: immediate and inline data, a fence and
 * a completion.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include <endian.h>
#include <string.h>

#include "extended.h"

enum { SIZE = 64 * PAGE, MAX_INLINE = 512 };

static enum ibv_qp_type type;
static enum ibv_wr_opcode opcode;
static bool extended;

static struct device *device;
static struct pair pair;
static struct buffer *from, *to;

static void set_up_exactly(struct qp_options options)
{
	device = device_open();
	pair = pair_create(device, &options);
	from = buffer_new(device, PINNED, SIZE);
	to = buffer_new(device, PINNED, SIZE);
	buffer_fill(from, 1);
}

static void set_up_with(struct qp_options options)
{
	options.cap.max_inline_data = MAX_INLINE;
	set_up_exactly(options);
}

static void set_up(void)
{
	set_up_with(extended_options(type));
}

static size_t header_length(void)
{
	return type == IBV_QPT_UD ? GRH_LENGTH : 0;
}

static void immediate_data(void)
{
	bool writes = opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	uint32_t longest = type == IBV_QPT_UD ? PAGE : 3 * PAGE;
	struct ibv_wc wc;

	set_up();
	for (uint32_t length = 0; length <= longest; length += longest / 4) {
		/* A WRITE takes a receive and must leave its buffer alone. */
		post_recv(pair.b, 1, local_at(to, writes ? SIZE / 2 : 0, SIZE / 2));
		post_operation(pair.a, 2, (struct operation){
			.opcode = opcode,
			.local = local_at(from, 0, length),
			.remote = remote_at(to, 0),
			.value = 0x01020304 + length,
		});
		CHECK_EQ(EXPECT_OK(pair.a->send_cq, 2).opcode,
			 writes ? IBV_WC_RDMA_WRITE : IBV_WC_SEND);
		wc = EXPECT_OK(pair.b->recv_cq, 1);
		CHECK_EQ(wc.opcode, writes ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);
		CHECK_EQ(wc.wc_flags & ~IBV_WC_GRH & 0xf, IBV_WC_WITH_IMM);
		CHECK_EQ(be32toh(wc.imm_data), 0x01020304 + length);
		CHECK_EQ(wc.byte_len, header_length() + length);
		CHECK_PATTERN(to->data + header_length(), length, 1);
	}
	CHECK_PATTERN(to->data + SIZE / 2, SIZE / 2, 0);

	post_recv(pair.b, 3, local_at(to, 0, SIZE));
	post_send(pair.a, 4, IBV_WR_SEND, local_at(from, 0, 1), NO_REMOTE);
	CHECK_EQ(EXPECT_OK(pair.b->recv_cq, 3).wc_flags & IBV_WC_WITH_IMM, 0);
}

/* Posts unregistered bytes, in two pieces. */
static int post_inline(uint8_t *bytes, uint32_t length)
{
	uint32_t half = length / 2;
	struct ibv_data_buf pieces[] = { { bytes, half }, { bytes + half, length - half } };
	struct ibv_sge list[] = {
		{ (uintptr_t)bytes, half, 0 }, { (uintptr_t)bytes + half, length - half, 0 },
	};
	struct ibv_send_wr request = make_request(pair.a, opcode, list, remote_at(to, 0)), *bad;
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(pair.a->qp);

	if (!extended) {
		request.num_sge = 2;
		request.send_flags |= IBV_SEND_INLINE;
		return ibv_post_send(pair.a->qp, &request, &bad);
	}
	ibv_wr_start(qp);
	qp->wr_id = 0;
	qp->wr_flags = IBV_SEND_SIGNALED;
	if (opcode == IBV_WR_SEND)
		ibv_wr_send(qp);
	else
		ibv_wr_rdma_write_imm(qp, to->mr->rkey, (uintptr_t)to->data, 0);
	ibv_wr_set_inline_data_list(qp, 2, pieces);
	if (type == IBV_QPT_UD)
		ibv_wr_set_ud_addr(qp, pair.a->ah, pair.b->qp->qp_num, QKEY);
	return ibv_wr_complete(qp);
}

static void inline_data(void)
{
	static const uint32_t lengths[] = { 0, 1, 64, 72, 220, 257, MAX_INLINE };
	struct qp_options options = extended_options(type);
	uint8_t bytes[2 * MAX_INLINE];

	/* The longer ones then take two packets. */
	options.mtu = IBV_MTU_256;
	set_up_with(options);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		uint32_t length = lengths[i], end = header_length() + length;

		ktap_context("%u bytes", length);
		post_recv(pair.b, 1, local_at(to, 0, PAGE));
		/* Nothing is sent until the bytes have been overwritten. */
		endpoint_move(pair.a, IBV_QPS_SQD);
		pattern_fill(bytes, length, 10 + i);
		CHECK_OK(post_inline(bytes, length));
		explicit_bzero(bytes, length);
		endpoint_move(pair.a, IBV_QPS_RTS);
		EXPECT_OK(pair.a->send_cq, 0);
		CHECK_EQ(EXPECT_OK(pair.b->recv_cq, 1).byte_len, end);
		CHECK_PATTERN(to->data + header_length(), length, 10 + i);
		CHECK_PATTERN(to->data + end, PAGE - end, 0);
	}
	CHECK_NE(post_inline(bytes, pair.a->options.cap.max_inline_data + 1), 0);
}

static struct ibv_qp_cap asked;

/* The provider counts the pieces of inline data against max_send_sge. */
static void inline_room_brings_sges(void)
{
	struct qp_options options = extended_options(type);
	struct ibv_send_wr request;
	struct ibv_sge list[32];
	struct ibv_qp_cap got;

	options.cap.max_send_sge = asked.max_send_sge;
	options.cap.max_inline_data = asked.max_inline_data;
	set_up_exactly(options);
	got = pair.a->options.cap;
	CHECK_GE(got.max_inline_data, asked.max_inline_data);
	CHECK_EQ(got.max_send_sge, got.max_inline_data / sizeof(struct ibv_sge));
	CHECK_LE(got.max_send_sge, ARRAY_SIZE(list));

	/* All the SGEs that it reports can be used, for inline data or not. */
	for (uint32_t i = 0; i < got.max_send_sge; i++)
		list[i] = local_at(from, i * 16, 16);
	for (int i = 0; i < 2; i++) {
		request = make_request(pair.a, IBV_WR_RDMA_WRITE, list, remote_at(to, i * PAGE));
		request.num_sge = got.max_send_sge;
		request.send_flags |= i ? 0 : IBV_SEND_INLINE;
		post_request(pair.a, &request);
		EXPECT_OK(pair.a->send_cq, 0);
		CHECK_PATTERN(to->data + i * PAGE, got.max_inline_data, 1);
	}
}

/* Without the fence, the WRITE would send what the buffer held before the READ. */
static void fence_waits_for_reads(void)
{
	struct ibv_send_wr read, write;
	struct ibv_sge whole, tail;
	struct buffer *middle;

	set_up();
	middle = buffer_new(device, PINNED, SIZE);
	whole = local_at(middle, 0, SIZE);
	tail = local_at(middle, SIZE - 100, 100);
	read = make_request(pair.a, IBV_WR_RDMA_READ, &whole, remote_at(from, 0));
	write = make_request(pair.a, IBV_WR_RDMA_WRITE, &tail, remote_at(to, 0));
	read.next = &write;
	write.send_flags |= IBV_SEND_FENCE;
	for (uint64_t seed = 1; seed <= 5; seed++) {
		buffer_fill(from, seed);
		post_request(pair.a, &read);
		EXPECT_OK(pair.a->send_cq, 0);
		EXPECT_OK(pair.a->send_cq, 0);
		CHECK_PATTERN_FROM(to->data, 100, seed, SIZE - 100);
	}
}

static void read_sees_earlier_write(void)
{
	struct buffer *back;

	set_up();
	back = buffer_new(device, PINNED, SIZE);
	post_send(pair.a, 1, IBV_WR_RDMA_WRITE, local_at(from, 0, SIZE), remote_at(to, 0));
	post_send(pair.a, 2, IBV_WR_RDMA_READ, local_at(back, 0, SIZE), remote_at(to, 0));
	EXPECT_OK(pair.a->send_cq, 1);
	EXPECT_OK(pair.a->send_cq, 2);
	check_buffer(back, 1);
}

static void reads_beyond_the_limit_wait(void)
{
	struct qp_options options = extended_options(type);
	struct ibv_send_wr requests[64];
	struct ibv_sge pages[64];

	options.rd_atomic = 1;
	set_up_with(options);
	for (int i = 0; i < 64; i++) {
		pages[i] = local_at(to, i * PAGE, PAGE);
		requests[i] = make_request(pair.a, IBV_WR_RDMA_READ, &pages[i],
					   remote_at(from, i * PAGE));
		requests[i].wr_id = i;
		requests[i].next = i < 63 ? &requests[i + 1] : NULL;
	}
	post_request(pair.a, requests);
	for (int i = 0; i < 64; i++)
		EXPECT_OK(pair.a->send_cq, i);
	check_buffer(to, 1);
}

static void post_unsignalled(uint64_t id)
{
	struct ibv_sge local = local_at(from, id, 1);
	struct ibv_send_wr request = make_request(pair.a, IBV_WR_RDMA_WRITE, &local,
						  remote_at(to, id));

	request.wr_id = id;
	request.send_flags = 0;
	post_request(pair.a, &request);
}

/* One completion frees the whole queue, at once: programs repost on seeing it. */
static void only_signalled_requests_complete(void)
{
	uint64_t id = 0;

	set_up();
	for (int round = 0; round < 20; round++) {
		for (uint32_t i = 1; i < pair.a->options.cap.max_send_wr; i++)
			post_unsignalled(id++);
		post_send(pair.a, id, IBV_WR_RDMA_WRITE, local_at(from, id, 1), remote_at(to, id));
		EXPECT_OK(pair.a->send_cq, id++);
	}
	CHECK_PATTERN(to->data, id, 1);
}

static void signal_all(void)
{
	struct qp_options options = extended_options(type);

	options.signal_all = true;
	set_up_with(options);
	post_unsignalled(1);
	EXPECT_OK(pair.a->send_cq, 1);
}

int main(void)
{
	static const enum ibv_wr_opcode inlined[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM };
	static const struct ibv_qp_cap rooms[] = {
		{ .max_inline_data = 0 }, { .max_inline_data = 8 }, { .max_inline_data = 64 },
		{ .max_inline_data = 100, .max_send_sge = 1 }, { .max_inline_data = MAX_INLINE },
	};

	for (type = IBV_QPT_RC; type <= IBV_QPT_UD; type++) {
		const char *name = qp_type_name(type);

		for (int i = 0; i < (type == IBV_QPT_UD ? 1 : 2); i++) {
			opcode = i ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_SEND_WITH_IMM;
			ktap_run(immediate_data, "%s %s", name, opcode_name(opcode));
			opcode = inlined[i];
			extended = false;
			ktap_run(inline_data, "%s %s, inline, classic API", name,
				 opcode_name(opcode));
			extended = true;
			ktap_run(inline_data, "%s %s, inline, extended API", name,
				 opcode_name(opcode));
		}
	}
	type = IBV_QPT_RC;
	for (size_t i = 0; i < ARRAY_SIZE(rooms); i++) {
		asked = rooms[i];
		ktap_run(inline_room_brings_sges, "a QP for %u SGEs and %u inline bytes",
			 asked.max_send_sge, asked.max_inline_data);
	}
	ktap_run(fence_waits_for_reads, "a fence waits for earlier READs");
	ktap_run(read_sees_earlier_write, "a READ sees an earlier WRITE");
	ktap_run(reads_beyond_the_limit_wait, "READs beyond max_rd_atomic wait their turn");
	ktap_run(only_signalled_requests_complete, "only signalled requests complete");
	ktap_run(signal_all, "sq_sig_all signals every request");
	return ktap_done();
}
