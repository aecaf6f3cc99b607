// SPDX-License-Identifier: GPL-2.0
/*
 * Compare-and-swap, fetch-and-add, atomic write and flush.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include <pthread.h>
#include <stdlib.h>

#include "extended.h"

enum { THREADS = 3, DEPTH = 32 };

static struct device *device;
static struct pair pair;
static struct buffer *results, *target;
static uint64_t *word;

static void set_up(void)
{
	device = device_open();
	pair = extended_pair(device, IBV_QPT_RC);
	/* The result needs no alignment, and here straddles two pages. */
	results = buffer_create(device, PINNED, PAGE - 3, 8, IBV_ACCESS_LOCAL_WRITE);
	target = buffer_create(device, PINNED, PAGE - 8, 8, ACCESS_ALL | IBV_ACCESS_FLUSH_GLOBAL);
	word = (uint64_t *)target->data;
}

static void check_atomic(enum ibv_wr_opcode opcode, uint64_t compare, uint64_t value,
			 uint64_t after)
{
	uint64_t before = *word;
	struct ibv_wc wc;

	post_operation(pair.a, 1, (struct operation){
		.opcode = opcode,
		.local = local_at(results, 0, 8),
		.remote = remote_at(target, 0),
		.value = value,
		.compare = compare,
	});
	wc = EXPECT_OK(pair.a->send_cq, 1);
	CHECK_EQ(*word, after);
	if (opcode == IBV_WR_ATOMIC_WRITE) {
		CHECK_EQ(wc.opcode, IBV_WC_ATOMIC_WRITE);
	} else {
		CHECK_EQ(wc.opcode, opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? IBV_WC_COMP_SWAP :
									  IBV_WC_FETCH_ADD);
		CHECK_EQ(wc.byte_len, 8);
		CHECK_SAME(results->data, &before, 8);
	}
	check_guards(results);
	check_guards(target);
}

static void fetch_and_add(void)
{
	struct path_mark mark;

	set_up();
	mark = path_mark(device);
	*word = 0x01020304ffffffff;
	check_atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 1, 0x0102030500000000);
	check_atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 0, 0x0102030500000000);
	check_atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 0, UINT64_MAX, 0x01020304ffffffff);
	check_path(device, mark);
}

static void compare_and_swap(void)
{
	const uint64_t old = 0x0102030405060708, new = 0xf1f2f3f4f5f6f7f8;

	set_up();
	*word = old;
	check_atomic(IBV_WR_ATOMIC_CMP_AND_SWP, old ^ 1, new, old);
	check_atomic(IBV_WR_ATOMIC_CMP_AND_SWP, old ^ 1ULL << 63, new, old);
	check_atomic(IBV_WR_ATOMIC_CMP_AND_SWP, old, new, new);
}

static void atomic_write(void)
{
	set_up();
	check_atomic(IBV_WR_ATOMIC_WRITE, 0, 0x0102030405060708, 0x0102030405060708);
	check_atomic(IBV_WR_ATOMIC_WRITE, 0, 0, 0);
}

static unsigned long additions;
static uint8_t *seen;
static int running = THREADS;

static void *add_through_a_qp(void *unused)
{
	struct pair own = extended_pair(device, IBV_QPT_RC);
	struct buffer *fetched = buffer_new(device, PINNED, DEPTH * 8);

	for (unsigned long done = 0; done < additions; done += DEPTH) {
		for (int i = 0; i < DEPTH; i++)
			post_operation(own.a, i, (struct operation){
				.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
				.local = local_at(fetched, i * 8, 8),
				.remote = remote_at(target, 0),
				.value = 1,
			});
		for (int i = 0; i < DEPTH; i++) {
			uint32_t ticket;

			EXPECT_OK(own.a->send_cq, i);
			ticket = ((uint64_t *)fetched->data)[i];
			CHECK_LE(ticket, THREADS * additions - 1);
			CHECK_EQ(__atomic_fetch_add(&seen[ticket], 1, __ATOMIC_RELAXED), 0);
		}
	}
	__atomic_fetch_sub(&running, 1, __ATOMIC_RELEASE);
	return unused;
}

/* QPs count in the low half of the word while the CPU counts in the high half. */
static void atomic_against_qps_and_the_cpu(void)
{
	pthread_t threads[THREADS];
	uint32_t by_cpu = 0;

	set_up();
	CHECK_NE(device->attr.orig_attr.atomic_cap, IBV_ATOMIC_NONE);
	additions = scaled(20, 300) * DEPTH;
	seen = CHECK_PTR(calloc(THREADS, additions));
	for (int i = 0; i < THREADS; i++)
		CHECK_OK(pthread_create(&threads[i], NULL, add_through_a_qp, NULL));
	for (; __atomic_load_n(&running, __ATOMIC_ACQUIRE); by_cpu++)
		__atomic_fetch_add(word, 1ULL << 32, __ATOMIC_RELAXED);
	CHECK_EQ(*word, (uint64_t)by_cpu << 32 | THREADS * additions);
}

static void result_of_the_wrong_size(void)
{
	set_up();
	post_operation(pair.a, 1, (struct operation){
		.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
		.local = local_at(results, 0, 4),
		.remote = remote_at(target, 0),
		.value = 1,
	});
	EXPECT_WC(pair.a->send_cq, 1, IBV_WC_LOC_LEN_ERR);
	check_buffer(target, 0);
	check_buffer(results, 0);
}

static void post_flush(struct buffer *buffer, uint32_t length, uint8_t placement,
		       uint8_t selectivity)
{
	post_operation(pair.a, 2, (struct operation){
		.opcode = IBV_WR_FLUSH,
		.local.length = length,
		.remote = remote_at(buffer, 0),
		.placement = placement,
		.selectivity = selectivity,
	});
}

static void flush_follows_writes(void)
{
	struct buffer *from, *to;

	set_up();
	from = buffer_new(device, PINNED, 20 * PAGE);
	to = buffer_create(device, PINNED, 0, 20 * PAGE, ACCESS_ALL | IBV_ACCESS_FLUSH_GLOBAL);
	for (uint8_t level = IBV_FLUSH_RANGE; level <= IBV_FLUSH_MR; level++) {
		buffer_fill(from, 1 + level);
		post_send(pair.a, 1, IBV_WR_RDMA_WRITE, local_at(from, 0, 20 * PAGE),
			  remote_at(to, 0));
		post_flush(to, level == IBV_FLUSH_RANGE ? 20 * PAGE : 0, IBV_FLUSH_GLOBAL, level);
		EXPECT_OK(pair.a->send_cq, 1);
		CHECK_EQ(EXPECT_OK(pair.a->send_cq, 2).opcode, IBV_WC_FLUSH);
		check_buffer(to, 1 + level);
	}
	pair.b->options.access |= IBV_ACCESS_FLUSH_PERSISTENT;
	pair_reconnect(pair);
	post_flush(to, PAGE, IBV_FLUSH_PERSISTENT, IBV_FLUSH_RANGE);
	EXPECT_WC(pair.a->send_cq, 2, IBV_WC_REM_ACCESS_ERR);
}

int main(void)
{
	ktap_run(fetch_and_add, "fetch-and-add");
	ktap_run(compare_and_swap, "compare-and-swap");
	ktap_run(atomic_write, "atomic write");
	ktap_run(atomic_against_qps_and_the_cpu, "no addition is lost or repeated");
	ktap_run(result_of_the_wrong_size, "a result buffer of 4 bytes is refused");
	ktap_run(flush_follows_writes, "flush follows writes, and needs the right of its kind");
	return ktap_done();
}
