// SPDX-License-Identifier: GPL-2.0
/*
 * Fills this process's own rings with seeded, partly broken requests, while a
 * second thread rewrites them under the driver. Whatever the driver makes of
 * them, memory that the QPs have no right to write stays as it is, the kernel
 * log stays clean and the device keeps working.
 *
 * FERRULE_SEED picks other requests. The two paths share 1,000,000 in the long form.
 *
 * ferrule-run: timeout=900
 * ferrule-run: module="local_copy=0" timeout=900
 * ferrule-run: provider=ferrule timeout=900
 */
#include <pthread.h>
#include <rdma/ib_user_verbs.h>
#include <string.h>
#include <unistd.h>

#include "extended.h"
#include "rings.h"

enum { SIZE = 2 * PAGE, SGES = 4, BATCH = 12, ROUNDS_PER_RIG = 100 };
/* The first two may be written. */
enum { OWN_PINNED, OWN_ODP, READ_ONLY, OTHER_PD, REGIONS };

static struct device *device;
static struct buffer *regions[REGIONS];
static struct ibv_mw *window;
static unsigned long posted, statuses[IBV_WC_GENERAL_ERR + 1];

/* A request in rxe's form, before it goes into a ring. */
static union {
	struct rxe_send_wqe send;
	struct rxe_recv_wqe recv;
	uint8_t room[sizeof(struct rxe_send_wqe) + SGES * sizeof(struct rxe_sge)];
} draft;

/* One pair of QPs, and what happens to it. */
static struct rig {
	struct pair pair;
	struct ibv_srq *srq;
	struct rings a, b;
	uint32_t ah_number;
	bool rewrite_headers;
	bool stop;
	uint64_t seed;
} rig;

/* Values near a boundary, real keys, or noise. */
static uint32_t nasty(uint64_t *random, uint32_t old)
{
	static const uint32_t edges[] = {
		0, 1, 8, SGES + 1, 32, 33, 512, 513, PAGE, SIZE + 1, 0x7fffffff, 0x80000000, ~0u,
	};
	struct buffer *region = regions[random_below(random, REGIONS)];

	switch (random_below(random, 7)) {
	case 0:
		return edges[random_below(random, ARRAY_SIZE(edges))];
	case 1:
		return old ^ 1u << random_below(random, 32);
	case 2:
		return old + random_below(random, 33) - 16;
	case 3:
		return random_below(random, 40);
	case 4:
		return region->mr->lkey;
	case 5:
		return (uintptr_t)region->data + random_below(random, SIZE);
	default:
		return random_next(random);
	}
}

static void spoil(uint64_t *random, void *start, size_t length)
{
	uint32_t *word = (uint32_t *)start + random_below(random, length / 4);

	__atomic_store_n(word, nasty(random, __atomic_load_n(word, __ATOMIC_RELAXED)),
			 __ATOMIC_RELAXED);
}

/* Mostly legal. Otherwise a forbidden region, or just across an end of an allowed one. */
static struct rxe_sge some_range(uint64_t *random, uint32_t length)
{
	struct buffer *region = regions[random_below(random, random_below(random, 64) ? 2 : REGIONS)];
	size_t offset = random_below(random, SIZE - length + 1) & ~7;

	if (!random_below(random, 128))
		offset = random_below(random, 2) ? SIZE - length + 8 : -(size_t)8;
	return (struct rxe_sge){ (uintptr_t)region->data + offset, length, region->mr->lkey };
}

static void fill_list(uint64_t *random, struct rxe_dma_info *dma, int count, uint32_t each)
{
	dma->num_sge = count;
	dma->length = count * each;
	dma->resid = dma->length;
	for (int i = 0; i < count; i++)
		dma->sge[i] = some_range(random, each);
}

static uint32_t some_opcode(uint64_t *random)
{
	enum ibv_qp_type type = rig.pair.a->options.type;

	if (!random_below(random, 24))
		return random_below(random, IBV_WR_ATOMIC_WRITE + 1);
	if (type == IBV_QPT_UD)
		return IBV_WR_SEND + random_below(random, 2);
	return random_below(random, type == IBV_QPT_UC ? IBV_WR_RDMA_READ : IBV_WR_LOCAL_INV);
}

static void make_send(uint64_t *random, struct rxe_send_wqe *entry)
{
	struct rxe_send_wr *wr = &entry->wr;
	struct rxe_sge remote;

	memset(entry, 0, sizeof(*entry));
	wr->opcode = some_opcode(random);
	wr->send_flags = IBV_SEND_SIGNALED | (random_next(random) & 7);
	if (is_atomic(wr->opcode) || wr->opcode == IBV_WR_ATOMIC_WRITE)
		fill_list(random, &entry->dma, 1, 8);
	else
		fill_list(random, &entry->dma, random_below(random, SGES + 1),
			  random_below(random, random_below(random, 4) ? 16 : 300));
	if (wr->opcode < IBV_WR_RDMA_READ && entry->dma.length < 48 && !random_below(random, 4))
		wr->send_flags |= IBV_SEND_INLINE;

	remote = some_range(random, entry->dma.length);
	entry->iova = remote.addr;
	/* Every layout starts with the remote address. */
	wr->wr.rdma.remote_addr = remote.addr;
	if (rig.ah_number) {
		wr->wr.ud.remote_qpn = rig.pair.b->qp->qp_num;
		wr->wr.ud.remote_qkey = QKEY;
		wr->wr.ud.ah_num = rig.ah_number;
	} else if (is_atomic(wr->opcode)) {
		wr->wr.atomic.rkey = remote.lkey;
		wr->wr.atomic.compare_add = random_next(random);
	} else if (wr->opcode == IBV_WR_FLUSH) {
		wr->wr.flush.rkey = remote.lkey;
		wr->wr.flush.type = random_below(random, 4);
		wr->wr.flush.level = random_below(random, 3);
	} else if (wr->opcode == IBV_WR_BIND_MW) {
		wr->wr.mw.length = remote.length;
		wr->wr.mw.mr_lkey = remote.lkey;
		wr->wr.mw.mw_rkey = window->rkey;
		wr->wr.mw.rkey = window->rkey;
		wr->wr.mw.access = ACCESS_ALL & ~IBV_ACCESS_LOCAL_WRITE;
	} else {
		wr->wr.rdma.rkey = random_below(random, 64) ? remote.lkey : window->rkey;
		wr->ex.invalidate_rkey = random_below(random, 2) ? remote.lkey : window->rkey;
	}
}

/* Aims at the parts that mean something: most of rxe's send entry is unused. */
static void spoil_send(uint64_t *random, struct rxe_send_wqe *entry)
{
	if (own_provider())
		spoil(random, entry, sizeof(struct ferrule_send_wqe) + 2 * sizeof(struct rxe_sge));
	else if (random_below(random, 2))
		spoil(random, &entry->wr, offsetof(struct rxe_send_wr, wr) + 32);
	else
		spoil(random, &entry->dma, sizeof(entry->dma) + 2 * sizeof(struct rxe_sge));
}

static bool has_room(const struct ring *ring)
{
	return (ring->shared->producer_index + 1 - ring->shared->consumer_index) & ring->mask;
}

static void *rewrite(void *unused)
{
	const struct ring *rings[] = { &rig.a.send, &rig.b.recv, &rig.a.send_cq, &rig.b.recv_cq };
	uint64_t random = rig.seed;

	while (!__atomic_load_n(&rig.stop, __ATOMIC_RELAXED)) {
		const struct ring *ring = rings[random_below(&random, ARRAY_SIZE(rings))];
		struct rxe_queue_buf *shared = ring->shared;
		uint32_t *header[] = {
			&shared->log2_elem_size, &shared->index_mask,
			&shared->producer_index, &shared->consumer_index,
			&((struct ferrule_ring *)shared)->awake,
		};
		uint32_t *word = header[random_below(&random, ARRAY_SIZE(header))], old;

		/* Flickering a field catches a driver that reads it twice. */
		if (!rig.rewrite_headers || random_below(&random, 16)) {
			struct rxe_send_wqe *entry = ring_entry(&rig.a.send,
					rig.a.send.shared->consumer_index + random_below(&random, 3));

			spoil_send(&random, entry);
			spoil(&random, ring_entry(&rig.b.recv, rig.b.recv.shared->consumer_index),
			      rig.b.recv.entry_size);
			word = random_below(&random, 2) ? &entry->dma.num_sge : &entry->dma.length;
			/* This one has the opcode, the flags and the count. */
			if (own_provider())
				word = (uint32_t *)&((struct ferrule_send_wqe *)entry)->opcode;
		}
		old = *word;
		for (int i = 0; i < 200; i++)
			__atomic_store_n(word, i % 2 ? old : nasty(&random, old), __ATOMIC_RELAXED);
		if (rig.rewrite_headers && !random_below(&random, 8))
			spoil(&random, word, sizeof(*word));
		usleep(300);
	}
	return unused;
}

/* Empties a CQ without trusting its header. Returns whether anything had failed. */
static bool drain(const struct ring *ring)
{
	uint32_t end = __atomic_load_n(&ring->shared->producer_index, __ATOMIC_ACQUIRE) & ring->mask;
	bool failed = false;

	for (uint32_t at = ring->shared->consumer_index; (at & ring->mask) != end; at++) {
		void *entry = ring_entry(ring, at);
		uint32_t status = own_provider() ? ((struct ferrule_cqe *)entry)->status :
						   ((struct ib_uverbs_wc *)entry)->status;

		CHECK_LE(status, IBV_WC_GENERAL_ERR);
		statuses[status]++;
		failed |= status != IBV_WC_SUCCESS;
	}
	__atomic_store_n(&ring->shared->consumer_index, end, __ATOMIC_RELEASE);
	return failed;
}

static void one_round(uint64_t *random)
{
	for (int i = 0; i < BATCH && has_room(&rig.b.recv); i++) {
		void *entry;

		fill_list(random, &draft.recv.dma, SGES, 400);
		entry = ring_store_recv(&rig.b.recv, &draft.recv);
		if (!random_below(random, 32))
			spoil(random, entry, rig.b.recv.entry_size);
		ring_publish(&rig.b.recv);
	}
	for (int i = 0; i < BATCH && has_room(&rig.a.send); i++, posted++) {
		void *entry;

		make_send(random, &draft.send);
		entry = ring_store_send(&rig.a.send, &draft.send);
		if (rig.pair.a->options.type == IBV_QPT_XRC_SEND &&
		    draft.send.wr.opcode != IBV_WR_BIND_MW)
			((struct ferrule_send_wqe *)entry)->target =
				srq_number(rig.pair.b->options.srq);
		while (!random_below(random, 12))
			spoil_send(random, entry);
		ring_publish(&rig.a.send);
	}
	ring_doorbell(rig.pair.a);

	if (drain(&rig.a.send_cq) + drain(&rig.b.recv_cq) || !has_room(&rig.a.send)) {
		endpoint_move(rig.pair.a, IBV_QPS_RESET);
		endpoint_move(rig.pair.b, IBV_QPS_RESET);
		drain(&rig.a.send_cq);
		drain(&rig.b.recv_cq);
		for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
			endpoint_move(rig.pair.a, state);
			if (state != IBV_QPS_RTS)
				endpoint_move(rig.pair.b, state);
		}
	}
}

static void one_rig(uint64_t *random, unsigned long number)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_RC, IBV_QPT_UD };
	struct ibv_srq_init_attr shared = { .attr = { .max_wr = 64, .max_sge = SGES } };
	bool xrc = own_provider() && number % 8 == 4;
	struct qp_options options = extended_options(xrc ? IBV_QPT_XRC_SEND : types[number % 4]);
	struct endpoint *sender;
	pthread_t thread;

	rig = (struct rig){ .seed = random_next(random), .rewrite_headers = number % 5 == 4 };
	options.mtu = IBV_MTU_256;
	options.rnr_retry = 1;
	options.min_rnr_timer = 1;
	sender = endpoint_create(device, &options);
	if (number % 3 == 2 && !xrc)
		rig.srq = CHECK_PTR(ibv_create_srq(device->pd, &shared));
	options = qp_peer_options(&options);
	options.srq = rig.srq;
	rig.pair = pair_connect(sender, endpoint_create(device, &options));
	rig.a = rings_of(rig.pair.a);
	rig.b = rings_of(rig.pair.b);
	if (options.type == IBV_QPT_UD) {
		struct rxe_send_wqe *entry = ring_next(&rig.a.send);

		post_send(sender, 0, IBV_WR_SEND, local_at(regions[OWN_PINNED], 0, 1), NO_REMOTE);
		rig.ah_number = own_provider() ? ((struct ferrule_send_wqe *)entry)->addr :
						 entry->wr.wr.ud.ah_num;
	}
	window = CHECK_PTR(ibv_alloc_mw(device->pd, IBV_MW_TYPE_1 + number % 2));

	CHECK_OK(pthread_create(&thread, NULL, rewrite, NULL));
	for (int round = 0; round < ROUNDS_PER_RIG; round++)
		one_round(random);
	__atomic_store_n(&rig.stop, true, __ATOMIC_RELAXED);
	CHECK_OK(pthread_join(thread, NULL));

	/* Resizing copies entries, by indices that may now be anything. */
	ibv_resize_cq(sender->send_cq, 200);
	if (rig.srq)
		ibv_modify_srq(rig.srq, &(struct ibv_srq_attr){ .max_wr = 200 }, IBV_SRQ_MAX_WR);
	pair_destroy(rig.pair);
	CHECK_OK(ibv_dealloc_mw(window));
	if (rig.srq)
		CHECK_OK(ibv_destroy_srq(rig.srq));
}

static void fuzz(void)
{
	const unsigned int all = ACCESS_ALL | IBV_ACCESS_FLUSH_GLOBAL | IBV_ACCESS_MW_BIND;
	uint64_t random = random_seed();

	device = device_open();
	regions[OWN_PINNED] = buffer_create(device, PINNED, 64, SIZE, all);
	regions[OWN_ODP] = buffer_create(device, ODP, 64, SIZE, all & ~IBV_ACCESS_MW_BIND);
	regions[READ_ONLY] = buffer_create(device, PINNED, 64, SIZE,
					   IBV_ACCESS_REMOTE_READ | IBV_ACCESS_MW_BIND);
	regions[OTHER_PD] = buffer_create(device_with_new_pd(device), PINNED, 64, SIZE, all);
	for (int i = 0; i < REGIONS; i++)
		buffer_fill(regions[i], 1 + i);

	for (unsigned long number = 0; number < 5 || posted < scaled(12000, 500000); number++) {
		ktap_context("seed %lu, rig %lu", random_seed(), number);
		one_rig(&random, number);
		check_guards(regions[OWN_PINNED]);
		check_guards(regions[OWN_ODP]);
		check_buffer(regions[READ_ONLY], 1 + READ_ONLY);
		check_buffer(regions[OTHER_PD], 1 + OTHER_PD);
	}

	ktap_note("%lu send requests; completions:", posted);
	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++)
		if (statuses[i])
			ktap_note("%9lu %s", statuses[i], ibv_wc_status_str(i));
	/* A fuzzer that stops at the first check tests little. */
	CHECK_GE(statuses[IBV_WC_SUCCESS], posted / 20);
	CHECK(statuses[IBV_WC_LOC_PROT_ERR] && statuses[IBV_WC_LOC_QP_OP_ERR]);
	CHECK(statuses[IBV_WC_REM_ACCESS_ERR]);

	move_bytes(pair_new(device, IBV_QPT_RC), IBV_WR_SEND, regions[OWN_ODP], 0,
		   regions[READ_ONLY], 0, SIZE);
	check_buffer(regions[OWN_ODP], 1 + READ_ONLY);
}

int main(void)
{
	ktap_time_limit = 850;
	ktap_run(fuzz, "rings rewritten under the driver");
	return ktap_done();
}
