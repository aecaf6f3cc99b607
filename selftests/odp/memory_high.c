// SPDX-License-Identifier: GPL-2.0
/* Faults on huge pages are throttled at memory.high, as the process's own are. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cgroup.h"
#include "mapping.h"
#include "selftest.h"

#define CGROUP "ferrule-high"
#define HIGH (16 * MIB)
#define LENGTH (256 * MIB)
#define PIECE (8 * MIB)

static bool by_advice;

static _Noreturn void fill_memory(void)
{
	struct device *device = device_open();
	struct pair pair = pair_new(device, IBV_QPT_RC);
	struct buffer *source = buffer_new(device, PINNED, PIECE), *region;
	/* Not MADV_HUGEPAGE: with it a charge may block, and the kernel throttles by itself. */
	uint8_t *memory = CHECK_PTR(mmap(NULL, LENGTH, PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	struct ibv_sge all;

	cgroup_enter(CGROUP, 0);
	region = buffer_over(device, ODP, memory, LENGTH);
	all = local_at(region, 0, LENGTH);
	if (by_advice)
		CHECK_OK(ibv_advise_mr(device->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, 0, &all, 1));
	for (size_t at = 0; !by_advice && at < LENGTH; at += PIECE)
		post_send(pair.a, at, IBV_WR_RDMA_WRITE, local_at(source, 0, PIECE),
			  remote_at(region, at));
	for (;;)
		pause();
}

static void stays_near_the_limit(void)
{
	pid_t child = CHECK_SYS(fork());
	long long peak, huge;

	if (!child)
		fill_memory();
	WAIT_FOR(cgroup_number(CGROUP, "memory.current") > (long long)HIGH);
	/* Unthrottled, the rest takes a fraction of this. A slow machine only passes more easily. */
	sleep_ms(3000);
	peak = cgroup_number(CGROUP, "memory.peak");
	huge = cgroup_field(CGROUP, "memory.stat", "anon_thp");
	CHECK_SYS(kill(child, SIGKILL));
	CHECK_SYS(waitpid(child, NULL, 0));
	/* A throttled worker finishes its turn first, and its pages would count in a later test. */
	WAIT_FOR(!cgroup_field(CGROUP, "memory.stat", "anon"));
	/* With 64 KiB pages none would fit, and it is small pages that are throttled. */
	if (!huge && TRANSPARENT_PAGE < HIGH)
		ktap_skip("no transparent huge page was free");
	ktap_note("peak of %lld MiB", peak >> 20);
	CHECK_LE(peak, 3 * HIGH);
}

int main(void)
{
	for (int advice = 0; advice < 2; advice++) {
		by_advice = advice;
		cgroup_create(CGROUP);
		cgroup_set(CGROUP, "memory.high", "16M");
		ktap_run(stays_near_the_limit, "%s is throttled", advice ? "a prefetch" : "a WRITE");
		cgroup_remove(CGROUP);
	}
	return ktap_done();
}
