// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel can swap out what the device has used, and the device gets it back.
 *
 * With memory cgroups, reclaim refills the inactive list by statistics that can be seconds old.
 * A fast stream empties that list sooner, and if no file pages are left either, Linux 7.2 calls
 * the OOM killer with swap still free. A process that only touches the pages meets the same end.
 *
 * ferrule-run: machine=swap boot="cgroup_disable=memory" timeout=900
 * ferrule-run: machine=swap boot="cgroup_disable=memory" module="local_copy=0" timeout=900
 */
#include <sched.h>
#include <string.h>

#include "keys.h"
#include "mapping.h"
#include "selftest.h"

static enum paging paging;

/*
 * The last pages that a worker faulted in wait in a batch of its CPU, out of
 * reclaim's reach, and madvise() drains only the batch of its own.
 */
static bool page_out(struct buffer *region)
{
	cpu_set_t all, one;

	CHECK_SYS(sched_getaffinity(0, sizeof(all), &all));
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &all))
			continue;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		CHECK_SYS(sched_setaffinity(0, sizeof(one), &one));
		CHECK_SYS(madvise(region->data, region->length, MADV_PAGEOUT));
	}
	CHECK_SYS(sched_setaffinity(0, sizeof(all), &all));
	return proc_field("/proc/self/status", "VmSwap") * KIB >= region->length;
}

static void paged_out(void)
{
	struct device *device = device_open();
	struct pair pair = pair_new(device, IBV_QPT_RC);
	struct buffer *region = buffer_over(device, paging, map_anonymous(MIB), MIB);

	/* From the second round on, the pages are clean copies of swap until they are written. */
	for (int seed = 1; seed <= 3; seed++) {
		device_writes(pair, region, 0, MIB, seed);
		WAIT_FOR(page_out(region));
		CHECK_EQ(key_info(device, region->mr->lkey).resident, 0);
		device_reads(pair, region, 0, MIB, seed);
	}
}

/* Cheaper than a new pattern for each piece, and every page still differs from every other. */
static void stamp(struct buffer *piece, size_t offset)
{
	for (size_t at = 0; at < piece->length; at += PAGE)
		*(uint64_t *)(piece->data + at) = offset + at;
}

static void twice_the_ram(void)
{
	size_t size = 2 * proc_field("/proc/meminfo", "MemTotal") * KIB / MIB * MIB + MIB;
	struct device *device = device_open();
	struct pair pair = pair_new(device, IBV_QPT_RC);
	struct buffer *region = buffer_over(device, ODP, map_anonymous(size), size);
	struct buffer *out = buffer_new(device, PINNED, MIB), *in = buffer_new(device, PINNED, MIB);

	buffer_fill(out, 1);
	for (size_t at = 0; at < size; at += MIB) {
		ktap_context("writing MiB %zu of %zu", at / MIB, size / MIB);
		stamp(out, at);
		move_bytes(pair, IBV_WR_RDMA_WRITE, region, at, out, 0, MIB);
	}
	CHECK_GE(proc_field("/proc/self/status", "VmSwap") * KIB, size / 2);
	for (size_t at = 0; at < size; at += MIB) {
		ktap_context("reading MiB %zu of %zu", at / MIB, size / MIB);
		stamp(out, at);
		move_bytes(pair, IBV_WR_RDMA_READ, in, 0, region, at, MIB);
		CHECK_SAME(in->data, out->data, MIB);
	}
}

int main(void)
{
	for (paging = ODP; paging <= IMPLICIT; paging++)
		ktap_run(paged_out, "%s: written pages survive swap", paging_names[paging]);
	ktap_time_limit = 800;
	if (long_form() && !debug_kernel())
		ktap_run(twice_the_ram, "a stream through a region twice the size of RAM");
	return ktap_done();
}
