// SPDX-License-Identifier: GPL-2.0
/* Translation tables and memory cgroups: who pays, who reclaims, and who waits. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cgroup.h"
#include "mapping.h"
#include "pools.h"
#include "selftest.h"

#define FIRST "ferrule-first"
#define SECOND "ferrule-second"
#define REGIONS 128
/* Just enough for the pool of tables with BLOCKS entries. */
#define PAGES 1025
#define BLOCKS 2048
/* What a burst needs in tables, and what a cgroup's other kernel memory may vary by. */
#define TABLES ((long long)REGIONS * BLOCKS * 8)
#define SLACK (TABLES / 2)
#define PINNED_KEYS 4000

static struct device *device;
static uint8_t *memory;

static void start(void)
{
	device = device_open();
	memory = map_anonymous(PAGES * PAGE);
	/* Huge pages are quick to pin. */
	CHECK_SYS(madvise(memory, PAGES * PAGE, MADV_HUGEPAGE));
	pattern_fill(memory, PAGES * PAGE, 1);
	pools_empty();
	pools_set_aging(600);
}

/* Leaves the tables idle, and returns how many came from the cache. */
static uint64_t burst_in(const char *cgroup)
{
	uint64_t hits = counter(device, "key_cache_hits");
	struct ibv_mr *regions[REGIONS];

	cgroup_enter(cgroup, 0);
	/* At this IOVA a huge page is out of line, so each small page takes an entry. */
	for (int i = 0; i < REGIONS; i++)
		regions[i] = CHECK_PTR(ibv_reg_mr_iova(device->pd, memory, PAGES * PAGE, PAGE, 0));
	for (int i = 0; i < REGIONS; i++)
		CHECK_OK(ibv_dereg_mr(regions[i]));
	cgroup_enter("", 0);
	return counter(device, "key_cache_hits") - hits;
}

static long long used(const char *cgroup)
{
	/* Each CPU charges 64 pages ahead. The statistics do not, but lag by up to two seconds. */
	if (2 * 64 * PAGE < SLACK)
		return cgroup_number(cgroup, "memory.current");
	sleep_ms(3000);
	return cgroup_field(cgroup, "memory.stat", "kernel");
}

static void owner_reclaims(void)
{
	start();
	burst_in(FIRST);
	CHECK_GE(used(FIRST), TABLES);
	cgroup_reclaim(SECOND);
	CHECK_GE(used(FIRST), TABLES);
	cgroup_reclaim(FIRST);
	CHECK_LE(used(FIRST), SLACK);
	CHECK_EQ(burst_in(FIRST), 0);
}

static void user_pays(void)
{
	start();
	CHECK_EQ(burst_in(FIRST), 0);
	CHECK_EQ(burst_in(FIRST), REGIONS);
	CHECK_EQ(burst_in(SECOND), 0);
	CHECK_GE(used(SECOND), TABLES);
	CHECK_LE(used(FIRST), SLACK);
}

static void pinned_tables_serve_all(void)
{
	start();
	shell("rdma resource set frmr_pools dev %s pinned 0:%x:0:0 %d", device->name, BLOCKS,
	      REGIONS);
	CHECK_EQ(burst_in(FIRST), REGIONS);
}

/* Runs `rdma` on the commands that are written to *@commands. */
static pid_t start_rdma(int *commands)
{
	int ends[2];
	pid_t child;

	CHECK_SYS(pipe(ends));
	child = CHECK_SYS(fork());
	if (!child) {
		CHECK_SYS(dup2(ends[0], STDIN_FILENO));
		close(ends[1]);
		CHECK_SYS(execlp("rdma", "rdma", "-b", "-", NULL));
	}
	*commands = ends[1];
	return child;
}

/* Numbers the sleep in which @pid is being throttled, or is 0 if it is not. */
static long long throttled_sleep(pid_t pid)
{
	char path[64], *stack = read_text("/proc/%d/stack", pid);
	char *stat = read_text("/proc/%d/stat", pid);
	bool throttled = strstr(stack, "over_high") && strstr(stat, ") D ");

	free(stack);
	free(stat);
	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	return throttled ? proc_field(path, "voluntary_ctxt_switches") : 0;
}

static bool registers_within_one_sleep_of(pid_t pid)
{
	long long sleep = throttled_sleep(pid);

	if (!sleep)
		return false;
	buffer_free(buffer_new(device, PINNED, PAGE));
	return throttled_sleep(pid) == sleep;
}

/* Pinning allocates many tables in one call, which takes minutes in a cgroup far over its limit. */
static void throttled_cgroup_holds_up_nobody(void)
{
	int commands;
	pid_t rdma;

	start();
	rdma = start_rdma(&commands);
	dprintf(commands, "resource set frmr_pools dev %s pinned 0:200:0:0 2\n", device->name);
	WAIT_FOR(pools_show("").pinned == 2);

	cgroup_enter(FIRST, 0);
	pattern_fill(map_anonymous(8 * MIB), 8 * MIB, 1);
	cgroup_enter("", 0);
	cgroup_set(FIRST, "memory.high", "1M");
	cgroup_enter(FIRST, rdma);
	dprintf(commands, "resource set frmr_pools dev %s pinned 0:200:0:0 %d\n", device->name,
		PINNED_KEYS);
	close(commands);
	WAIT_FOR(pools_show("").pinned == PINNED_KEYS);

	WAIT_FOR(registers_within_one_sleep_of(rdma));
	/* The keys reach their pool all together, when the call ends. */
	CHECK_LE(pools_show("num_dma_blocks 512").idle, 2);
	cgroup_set(FIRST, "memory.high", "max");
	CHECK_SYS(waitpid(rdma, NULL, 0));
	CHECK_EQ(pools_show("num_dma_blocks 512").idle, PINNED_KEYS);
}

static void run(void (*test)(void), const char *name)
{
	cgroup_create(FIRST);
	cgroup_create(SECOND);
	ktap_run(test, name);
	cgroup_set(FIRST, "memory.high", "max");
	cgroup_remove(FIRST);
	cgroup_remove(SECOND);
	shell("rdma resource set frmr_pools dev %s pinned 0:%x:0:0 0", device_name(), BLOCKS);
	shell("rdma resource set frmr_pools dev %s pinned 0:200:0:0 0", device_name());
}

int main(void)
{
	run(owner_reclaims, "a cgroup reclaims its own idle tables");
	run(user_pays, "a table is charged to the cgroup that uses it");
	run(pinned_tables_serve_all, "pinned tables serve every cgroup");
	run(throttled_cgroup_holds_up_nobody, "a throttled cgroup holds up no other registration");
	pools_empty();
	pools_set_aging(60);
	return ktap_done();
}
