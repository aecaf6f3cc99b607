// SPDX-License-Identifier: GPL-2.0
/*
 * One key for the whole address space, and what huge, sparse regions cost.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "keys.h"
#include "mapping.h"
#include "selftest.h"

#define TIB (1024 * GIB)

static enum paging paging;
static struct device *device;
static struct buffer *everything;
static struct pair pair;
static atomic_bool stop;
static atomic_ulong unmaps;

static void start(void)
{
	device = device_open();
	pair = pair_new(device, IBV_QPT_RC);
	everything = buffer_over(device, IMPLICIT, NULL, 0);
}

static void every_kind_of_memory(void)
{
	static uint8_t in_data[3 * PAGE] = { 1 };
	uint8_t on_stack[3 * PAGE];
	uint8_t *places[] = {
		in_data, on_stack, CHECK_PTR(malloc(3 * PAGE)),
		map_shared(NULL, 3 * PAGE, memory_file(3 * PAGE), 0),
	};

	start();
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		device_writes(pair, everything, (uintptr_t)places[i], 3 * PAGE, i + 1);
		CHECK_PATTERN(places[i], 3 * PAGE, i + 1);
	}
}

static void nothing_but_the_process(void)
{
	static const uint64_t outside[] = {
		0, (1ULL << 47) - PAGE, 1ULL << 47, 1ULL << 63, 0xffff888000000000,
		0xffffffff81000000, -PAGE, -8,
	};

	start();
	for (size_t i = 0; i < ARRAY_SIZE(outside); i++) {
		ktap_context("address %#lx", outside[i]);
		check_refused(pair, IBV_WR_RDMA_READ, remote_at(everything, outside[i]), 16);
	}
	check_refused(pair, IBV_WR_RDMA_WRITE, remote_at(everything, (uintptr_t)outside), 8);
}

/* Many regions at once, so that each one's share stands out from the machine's noise. */
static void registration_is_cheap(void)
{
	const long count = 256;
	uint8_t *memory = map_anonymous(TIB);
	struct buffer *region = NULL;
	long long before;

	start();
	before = free_memory();
	for (long i = 0; i < count; i++)
		region = buffer_over(device, paging, memory, TIB);
	CHECK_LE((before - free_memory()) / count, 64 * KIB - 1);

	device_writes(pair, region, TIB - 5000, 5000, 1);
	CHECK_PATTERN(memory + TIB - 5000, 5000, 1);
}

/*
 * Each touch needs tables of its own. The process's page tables come and go
 * with them, so it is what remains after the munmap() that tells.
 */
static void tables_are_freed(void)
{
	const size_t touches = 1024, stride = 64 * MIB;
	uint8_t *memory = map_anonymous(touches * stride);
	long long before;

	start();
	device_reads(pair, everything, (uintptr_t)memory, 8, 0);
	before = free_memory();
	for (size_t i = 0; i < touches; i++)
		device_reads(pair, everything, (uintptr_t)memory + i * stride, 8, 0);
	CHECK_GE(key_info(device, everything->mr->lkey).resident, touches);
	CHECK_LE(before - free_memory(), touches * 64 * KIB);

	CHECK_SYS(munmap(memory, touches * stride));
	CHECK_EQ(key_info(device, everything->mr->lkey).resident, 0);
	/* KASAN keeps freed memory in quarantine. */
	if (!debug_kernel())
		WAIT_FOR(before - free_memory() < (long long)(touches * PAGE / 2));
}

static void *keep_unmapping(void *place)
{
	while (!stop) {
		map_over(place, PAGE);
		*(uint8_t *)place = 1;
		unmaps++;
	}
	return NULL;
}

/* The unrelated page is the very next one after the memory in use. */
static void progress_beside_unmapping(void)
{
	const size_t piece = 256 * KIB, pieces = scaled(32, 256);
	uint8_t *memory = map_anonymous(pieces * piece + PAGE);
	pthread_t thread;

	start();
	CHECK_OK(pthread_create(&thread, NULL, keep_unmapping, memory + pieces * piece));
	WAIT_FOR(unmaps);
	for (size_t i = 0; i < pieces; i++)
		device_writes(pair, everything, (uintptr_t)memory + i * piece, piece, i + 1);
	stop = true;
	CHECK_OK(pthread_join(thread, NULL));
	for (size_t i = 0; i < pieces; i++)
		CHECK_PATTERN(memory + i * piece, piece, i + 1);
}

int main(void)
{
	ktap_run(every_kind_of_memory, "one key reaches data, stack, heap and a shared file");
	ktap_run(nothing_but_the_process, "it reaches no address that the process cannot");
	ktap_run(tables_are_freed, "its tables are sparse, and freed as memory is unmapped");
	ktap_run(progress_beside_unmapping, "cold transfers progress beside constant unmapping");
	for (paging = ODP; paging <= IMPLICIT; paging++)
		ktap_run(registration_is_cheap, "%s: 1 TiB takes under 64 KiB to register",
			 paging_names[paging]);
	return ktap_done();
}
