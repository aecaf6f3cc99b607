// SPDX-License-Identifier: GPL-2.0
/* Runs each operation between two QPs and checks all that it did. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "traffic.h"

#define ACCESS_SERVED (ACCESS_ALL | IBV_ACCESS_FLUSH_GLOBAL)

enum { IMMEDIATE = 0x01020300, ATOMICS = 48, GAP = 7 };

const struct operation operations[OPERATIONS] = {
	{ IBV_QPT_RC, IBV_WR_SEND },
	{ IBV_QPT_RC, IBV_WR_SEND_WITH_IMM },
	{ IBV_QPT_RC, IBV_WR_SEND_WITH_INV },
	{ IBV_QPT_RC, IBV_WR_RDMA_WRITE },
	{ IBV_QPT_RC, IBV_WR_RDMA_WRITE_WITH_IMM },
	{ IBV_QPT_RC, IBV_WR_RDMA_READ },
	{ IBV_QPT_RC, IBV_WR_ATOMIC_CMP_AND_SWP },
	{ IBV_QPT_RC, IBV_WR_ATOMIC_FETCH_AND_ADD },
	{ IBV_QPT_RC, IBV_WR_ATOMIC_WRITE },
	{ IBV_QPT_RC, IBV_WR_FLUSH },
	{ IBV_QPT_UC, IBV_WR_SEND },
	{ IBV_QPT_UC, IBV_WR_SEND_WITH_IMM },
	{ IBV_QPT_UC, IBV_WR_RDMA_WRITE },
	{ IBV_QPT_UC, IBV_WR_RDMA_WRITE_WITH_IMM },
	{ IBV_QPT_UD, IBV_WR_SEND },
	{ IBV_QPT_UD, IBV_WR_SEND_WITH_IMM },
};

struct qp_options traffic_options(enum ibv_qp_type type)
{
	struct qp_options options = qp_defaults(type);

	if (type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND) {
		options.send_ops = IBV_QP_EX_WITH_FLUSH | IBV_QP_EX_WITH_ATOMIC_WRITE;
		options.access = ACCESS_SERVED;
	}
	return options;
}

/* One message of a burst. It has the same offset in the source and the destination. */
struct message {
	size_t offset;
	uint32_t length;
	struct ibv_mw *window;
	uint32_t window_key;
};

static bool has_immediate(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static bool takes_receive(enum ibv_wr_opcode opcode)
{
	return opcode != IBV_WR_RDMA_WRITE && opcode != IBV_WR_RDMA_READ;
}

/* Gives the responder a key that a SEND can invalidate. */
static void bind_window(struct endpoint *responder, struct buffer *buffer, struct message *message)
{
	struct ibv_send_wr bind = make_request(responder, IBV_WR_BIND_MW, NULL, NO_REMOTE);

	message->window = CHECK_PTR(ibv_alloc_mw(responder->device->pd, IBV_MW_TYPE_2));
	message->window_key = ibv_inc_rkey(message->window->rkey);
	bind.bind_mw.mw = message->window;
	bind.bind_mw.rkey = message->window_key;
	bind.bind_mw.bind_info = (struct ibv_mw_bind_info){
		buffer->mr, (uintptr_t)buffer->data, 1, IBV_ACCESS_REMOTE_READ
	};
	post_request(responder, &bind);
	EXPECT_OK(responder->send_cq, 0);
}

static void check_receive(struct pair pair, enum ibv_wr_opcode opcode, size_t id,
			  const struct message *message)
{
	struct ibv_wc wc = EXPECT_OK(pair.b->recv_cq, id);
	bool datagram = pair.b->options.type == IBV_QPT_UD;

	CHECK_EQ(wc.byte_len, message->length + (datagram ? GRH_LENGTH : 0));
	CHECK_EQ(wc.opcode,
		 opcode == IBV_WR_RDMA_WRITE_WITH_IMM ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);
	CHECK_EQ(!!(wc.wc_flags & IBV_WC_WITH_IMM), has_immediate(opcode));
	/* rxe reports this flag in the kernel's bit, which libibverbs gives another meaning. */
	if (is_ferrule(pair.b->device))
		CHECK_EQ(!!(wc.wc_flags & IBV_WC_WITH_INV), opcode == IBV_WR_SEND_WITH_INV);
	if (has_immediate(opcode))
		CHECK_EQ(be32toh(wc.imm_data), IMMEDIATE + id);
	if (opcode == IBV_WR_SEND_WITH_INV) {
		CHECK_EQ(wc.invalidated_rkey, message->window_key);
		CHECK_OK(ibv_dealloc_mw(message->window));
	}
	if (datagram)
		CHECK_EQ(wc.src_qp, pair.a->qp->qp_num);
}

static void post_message(struct pair pair, enum ibv_wr_opcode opcode, size_t id,
			 struct message *message, struct buffer *near, struct buffer *far)
{
	struct ibv_sge local = local_at(near, message->offset, message->length);
	struct ibv_send_wr request = make_request(pair.a, opcode, &local,
						  remote_at(far, message->offset));
	size_t grh = pair.b->options.type == IBV_QPT_UD ? GRH_LENGTH : 0;

	request.wr_id = id;
	request.imm_data = htobe32(IMMEDIATE + id);
	if (opcode == IBV_WR_SEND_WITH_INV) {
		bind_window(pair.b, far, message);
		request.invalidate_rkey = message->window_key;
	}
	if (takes_receive(opcode))
		post_recv(pair.b, id, local_at(far, message->offset - grh, message->length + grh));
	post_request(pair.a, &request);
}

void check_messages(struct pair pair, enum ibv_wr_opcode opcode, uint32_t shortest,
		    unsigned int packets)
{
	enum ibv_qp_type type = pair.a->options.type;
	uint32_t mtu = 128 << (pair.a->options.mtu ?: pair.a->device->mtu);
	uint32_t lengths[] = {
		shortest, 1, 2, 3, 8, mtu - 1, mtu, mtu, mtu + 1, 2 * mtu, packets * mtu - 2
	};
	size_t count = ARRAY_SIZE(lengths) - (type == IBV_QPT_UD ? 3 : 0), size = 0;
	struct message messages[ARRAY_SIZE(lengths)];
	struct buffer *near, *far, *from, *to;
	uint8_t *expected;

	for (size_t i = 0; i < count; i++) {
		messages[i] = (struct message){ .offset = size + GAP + GRH_LENGTH, lengths[i] };
		size = messages[i].offset + lengths[i];
	}
	near = buffer_create(pair.a->device, PINNED, 1, size, ACCESS_ALL);
	far = buffer_create(pair.b->device, PINNED, 4093, size, ACCESS_ALL | IBV_ACCESS_MW_BIND);
	from = opcode == IBV_WR_RDMA_READ ? far : near;
	to = from == far ? near : far;
	buffer_fill(from, 1 + opcode);

	for (size_t i = 0; i < count; i++)
		post_message(pair, opcode, i, &messages[i], near, far);
	for (size_t i = 0; i < count; i++) {
		ktap_context("%s of %u bytes", opcode_name(opcode), lengths[i]);
		EXPECT_OK(pair.a->send_cq, i);
		if (takes_receive(opcode))
			check_receive(pair, opcode, i, &messages[i]);
	}
	/* Nothing acknowledges a UC WRITE, but a SEND cannot overtake it. */
	if (type == IBV_QPT_UC)
		move_bytes(pair, IBV_WR_SEND, far, 0, near, 0, 0);

	expected = CHECK_PTR(calloc(1, size));
	for (size_t i = 0; i < count; i++) {
		size_t offset = messages[i].offset;

		memcpy(expected + offset, from->data + offset, lengths[i]);
		if (type == IBV_QPT_UD)
			memset(to->data + offset - GRH_LENGTH, 0, GRH_LENGTH);
	}
	CHECK_SAME(to->data, expected, size);
	check_buffer(from, 1 + opcode);
	free(expected);
	buffer_free(near);
	buffer_free(far);
}

/* Each request takes the word one step on, so a repeated or a lost one shows in all later results. */
static void check_atomics(struct pair pair, enum ibv_wr_opcode opcode)
{
	const uint64_t start = 0x0102030405060708, step = 0x100000003;
	struct buffer *near = buffer_new(pair.a->device, PINNED, ATOMICS * 8);
	struct buffer *far = buffer_new(pair.b->device, PINNED, 8);
	uint64_t *results = (uint64_t *)near->data, *word = (uint64_t *)far->data;

	*word = start;
	for (size_t i = 0; i < ATOMICS; i++) {
		struct ibv_sge local = local_at(near, i * 8, 8);
		struct ibv_send_wr request = make_request(pair.a, opcode, &local, remote_at(far, 0));

		request.wr_id = i;
		request.wr.atomic.compare_add =
			opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? step : start + i * step;
		request.wr.atomic.swap = start + (i + 1) * step;
		post_request(pair.a, &request);
	}
	for (size_t i = 0; i < ATOMICS; i++) {
		EXPECT_OK(pair.a->send_cq, i);
		CHECK_EQ(results[i], start + i * step);
	}
	CHECK_EQ(*word, start + ATOMICS * step);
	buffer_free(near);
	buffer_free(far);
}

/* Atomic writes, or ordinary ones that are each followed by a flush. */
static void check_placement(struct pair pair, enum ibv_wr_opcode opcode)
{
	enum { WORDS = 20 };
	struct ibv_qp_ex *qp = CHECK_PTR(ibv_qp_to_qp_ex(pair.a->qp));
	struct buffer *near = buffer_new(pair.a->device, PINNED, WORDS * 8);
	struct buffer *far = buffer_create(pair.b->device, PINNED, 0, WORDS * 8, ACCESS_SERVED);

	buffer_fill(near, 9);
	for (size_t i = 0; i < WORDS; i++) {
		struct ibv_sge remote = remote_at(far, i * 8);

		if (opcode == IBV_WR_FLUSH)
			post_send(pair.a, i, IBV_WR_RDMA_WRITE, local_at(near, i * 8, 8), remote);
		ibv_wr_start(qp);
		qp->wr_id = i;
		qp->wr_flags = IBV_SEND_SIGNALED;
		if (opcode == IBV_WR_FLUSH)
			ibv_wr_flush(qp, remote.lkey, remote.addr, 8, IBV_FLUSH_GLOBAL,
				     i % 2 ? IBV_FLUSH_MR : IBV_FLUSH_RANGE);
		else
			ibv_wr_atomic_write(qp, remote.lkey, remote.addr, near->data + i * 8);
		if (pair.a->options.type == IBV_QPT_XRC_SEND)
			ibv_wr_set_xrc_srqn(qp, pair.a->peer.srqn);
		CHECK_OK(ibv_wr_complete(qp));
	}
	for (size_t i = 0; i < WORDS; i++) {
		if (opcode == IBV_WR_FLUSH)
			EXPECT_OK(pair.a->send_cq, i);
		EXPECT_OK(pair.a->send_cq, i);
	}
	check_buffer(far, 9);
	buffer_free(near);
	buffer_free(far);
}

void check_operation(struct pair pair, enum ibv_wr_opcode opcode, unsigned int packets)
{
	ktap_context("%s", opcode_name(opcode));
	if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		check_atomics(pair, opcode);
	else if (opcode == IBV_WR_ATOMIC_WRITE || opcode == IBV_WR_FLUSH)
		check_placement(pair, opcode);
	else
		check_messages(pair, opcode, 0, packets);
}

void check_reachable(struct device *a, struct device *b)
{
	struct qp_options options = traffic_options(IBV_QPT_RC);
	struct pair pair = pair_between(a, b, &options);

	check_operation(pair, IBV_WR_RDMA_WRITE, 40);
	check_operation(pair, IBV_WR_RDMA_READ, 40);
	pair_destroy(pair);
}
