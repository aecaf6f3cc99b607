// SPDX-License-Identifier: GPL-2.0
/*
 * Short and long page faults on a Ferrule requester and responder, with rxe on
 * pinned memory as the peer: nothing is lost, reordered or sent in a storm.
 */
#include "cable.h"

enum { PACKETS = 12, SIZE = PACKETS * PAGE, OFFSET = 5, LENGTH = SIZE - 9, SEED = 3 };

/* A fault this short must not cost the peer an RNR retry. */
enum { SHORT_MS = 10 };
/* The least pause between retransmissions that is no storm; the RNR timer is 41 ms. */
enum { RNR_TIMER = 24, PAUSE_MS = 20 };

static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };
static bool on_requester;
static unsigned int hold_ms;

struct transfer {
	enum ibv_wr_opcode opcode;
	struct pair pair;
	struct buffer *from, *to, *cold;
	struct stall stall;
};

static struct transfer prepare(struct device *ferrule, struct device *rxe, enum ibv_wr_opcode opcode)
{
	struct qp_options options = qp_defaults(IBV_QPT_RC);
	struct buffer *cold = buffer_new(ferrule, ODP, SIZE), *pinned = buffer_new(rxe, PINNED, SIZE);
	bool cold_source = on_requester != (opcode == IBV_WR_RDMA_READ);

	options.min_rnr_timer = RNR_TIMER;
	/* The 2 s fault outlasts all of the requester's timeouts together. */
	options.timeout = 15;
	if (!cold_source)
		buffer_fill(pinned, SEED);
	return (struct transfer){
		.opcode = opcode,
		.pair = on_requester ? pair_between(ferrule, rxe, &options) :
				       pair_between(rxe, ferrule, &options),
		.from = cold_source ? cold : pinned,
		.to = cold_source ? pinned : cold,
		.cold = cold,
		.stall = stall_begin(cold->data, SIZE),
	};
}

/* The empty SEND that follows needs no memory, and still has to wait its turn. */
static void start(struct transfer *t)
{
	struct buffer *near = t->opcode == IBV_WR_RDMA_READ ? t->to : t->from;
	struct buffer *far = near == t->to ? t->from : t->to;

	if (t->opcode == IBV_WR_SEND)
		post_recv(t->pair.b, 1, local_at(far, OFFSET, LENGTH));
	post_recv(t->pair.b, 2, local_at(far, 0, 0));
	post_send(t->pair.a, 1, t->opcode, local_at(near, OFFSET, LENGTH), remote_at(far, OFFSET));
	post_send(t->pair.a, 2, IBV_WR_SEND, local_at(near, 0, 0), NO_REMOTE);
	stall_wait(&t->stall);
}

static void release(struct transfer *t)
{
	struct ibv_wc wc;

	CHECK_EQ(ibv_poll_cq(t->pair.a->send_cq, 1, &wc), 0);
	stall_release(&t->stall, t->cold == t->from ? SEED : 0);
}

static void finish(struct transfer *t)
{
	ktap_context("%s", opcode_name(t->opcode));
	EXPECT_OK(t->pair.a->send_cq, 1);
	EXPECT_OK(t->pair.a->send_cq, 2);
	if (t->opcode == IBV_WR_SEND)
		CHECK_EQ(EXPECT_OK(t->pair.b->recv_cq, 1).byte_len, LENGTH);
	EXPECT_OK(t->pair.b->recv_cq, 2);
	CHECK_PATTERN(t->to->data, OFFSET, 0);
	CHECK_PATTERN_FROM(t->to->data + OFFSET, LENGTH, SEED, OFFSET);
	CHECK_PATTERN(t->to->data + OFFSET + LENGTH, SIZE - OFFSET - LENGTH, 0);
	check_guards(t->to);
}

static uint64_t packets_seen(struct device *device)
{
	return counter(device, "sent_pkts") + counter(device, "rcvd_pkts");
}

/* Faults @count transfers at once, so that long faults share their wait. */
static void fault(struct device *ferrule, struct device *rxe, size_t first, size_t count)
{
	uint64_t packets = packets_seen(ferrule), naks = counter(ferrule, "send_rnr_err");
	uint64_t parks = counter(ferrule, "qp_parks"), elapsed;
	struct transfer transfers[ARRAY_SIZE(opcodes)];

	for (size_t i = 0; i < count; i++)
		transfers[i] = prepare(ferrule, rxe, opcodes[first + i]);
	elapsed = now_ms();
	for (size_t i = 0; i < count; i++)
		start(&transfers[i]);
	sleep_ms(hold_ms);
	for (size_t i = 0; i < count; i++)
		release(&transfers[i]);
	for (size_t i = 0; i < count; i++)
		finish(&transfers[i]);
	elapsed = now_ms() - elapsed;

	CHECK_GE(counter(ferrule, "qp_parks") - parks, count);
	CHECK_LE(packets_seen(ferrule) - packets, count * (PACKETS + 4) * (2 + elapsed / PAUSE_MS));
	/* A loaded machine can make any fault a long one. */
	if (elapsed <= SHORT_MS)
		CHECK_EQ(counter(ferrule, "send_rnr_err"), naks);
}

static void faults(void)
{
	struct device *ferrule = side_open(LEFT, false), *rxe = side_open(RIGHT, false);
	size_t together = hold_ms > SHORT_MS ? ARRAY_SIZE(opcodes) : 1;

	for (size_t first = 0; first < ARRAY_SIZE(opcodes); first += together)
		fault(ferrule, rxe, first, together);
}

int main(void)
{
	cable_create("ferrule", "rxe");
	for (int i = 0; i < 4; i++) {
		on_requester = i % 2;
		hold_ms = i / 2 ? 2000 : 1;
		ktap_run(faults, "a fault of %u ms on the %s", hold_ms,
			 on_requester ? "requester" : "responder");
	}
	cable_destroy();
	return ktap_done();
}
