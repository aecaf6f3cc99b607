// SPDX-License-Identifier: GPL-2.0
/*
 * A process changes its address space between two transfers, and the second
 * sees exactly what the CPU would.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include "keys.h"
#include "mapping.h"
#include "selftest.h"

#define LENGTH (16 * PAGE)

static enum paging paging;
static struct device *device;
static struct buffer *region;
static struct pair pair;

/* The device has written pattern 1, so it has every page mapped for writing. */
static void start(void)
{
	device = device_open();
	pair = pair_new(device, IBV_QPT_RC);
	region = buffer_over(device, paging, map_anonymous(LENGTH), LENGTH);
	device_writes(pair, region, 0, LENGTH, 1);
}

/* The old pages live on in a file, where a stale translation would show. */
static void map_fixed(void)
{
	int fd = memory_file(2 * LENGTH);
	uint8_t *file = map_shared(NULL, 2 * LENGTH, fd, 0);
	uint64_t invalidations;

	start();
	map_shared(region->data, LENGTH, fd, 0);
	device_writes(pair, region, 0, LENGTH, 2);
	pattern_fill(file + LENGTH, LENGTH, 3);

	invalidations = counter(device, "page_invalidations");
	map_shared(region->data, LENGTH, fd, LENGTH);
	device_reads(pair, region, 0, LENGTH, 3);
	device_writes(pair, region, 0, LENGTH, 4);
	CHECK_PATTERN(file, LENGTH, 2);
	CHECK_PATTERN(file + LENGTH, LENGTH, 4);
	CHECK_EQ(counter(device, "page_invalidations") - invalidations, LENGTH / PAGE);
}

static void dontneed(void)
{
	uint64_t resident;

	start();
	resident = key_info(device, region->mr->lkey).resident;
	CHECK_SYS(madvise(region->data + 4 * PAGE, 3 * PAGE, MADV_DONTNEED));
	CHECK_EQ(key_info(device, region->mr->lkey).resident, resident - 3);

	device_reads(pair, region, 0, 4 * PAGE, 1);
	device_reads(pair, region, 4 * PAGE, 3 * PAGE, 0);
	/* That read mapped the shared zero page, which a write must not reach. */
	device_writes(pair, region, 4 * PAGE, 2 * PAGE, 2);
	CHECK_PATTERN(region->data + 4 * PAGE, 2 * PAGE, 2);
	CHECK_PATTERN(map_anonymous(PAGE), PAGE, 0);
	/* And a write by the CPU replaces it behind the device. */
	pattern_fill(region->data + 6 * PAGE, PAGE, 3);
	device_reads(pair, region, 6 * PAGE, PAGE, 3);
}

static void moved_by_mremap(void)
{
	uint8_t *away = map_anonymous(LENGTH), *arriving = map_anonymous(LENGTH);
	int flags = MREMAP_MAYMOVE | MREMAP_FIXED;

	start();
	pattern_fill(arriving, LENGTH, 2);
	CHECK_PTR(mremap(region->data, LENGTH, LENGTH, flags, away));
	check_refused(pair, IBV_WR_RDMA_WRITE, remote_at(region, 0), PAGE);

	CHECK_PTR(mremap(arriving, LENGTH, LENGTH, flags, region->data));
	device_reads(pair, region, 0, LENGTH, 2);
	device_writes(pair, region, 0, LENGTH, 3);
	CHECK_PATTERN(region->data, LENGTH, 3);
	CHECK_PATTERN(away, LENGTH, 1);
}

static void check_local_errors(size_t offset, bool readable)
{
	struct buffer *plain = buffer_new(device, PINNED, PAGE);
	struct ibv_sge bad = local_at(region, offset, PAGE);

	CHECK_EQ(transfer(pair.a, IBV_WR_RDMA_READ, bad, remote_at(plain, 0)), IBV_WC_LOC_PROT_ERR);
	pair_reconnect(pair);

	post_recv(pair.b, 1, bad);
	CHECK_EQ(transfer(pair.a, IBV_WR_SEND, local_at(plain, 0, PAGE), NO_REMOTE),
		 IBV_WC_REM_OP_ERR);
	EXPECT_WC(pair.b->recv_cq, 1, IBV_WC_LOC_PROT_ERR);
	pair_reconnect(pair);

	CHECK_EQ(transfer(pair.a, IBV_WR_RDMA_WRITE, bad, remote_at(plain, 0)),
		 readable ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR);
	pair_reconnect(pair);
}

static void unmapped(void)
{
	struct pair bystander;

	start();
	bystander = pair_new(device, IBV_QPT_RC);
	/* One page: the kernel would put nothing that the test maps later into so small a hole. */
	CHECK_SYS(munmap(region->data + 8 * PAGE, PAGE));
	check_refused(pair, IBV_WR_RDMA_READ, remote_at(region, 8 * PAGE), 1);
	check_refused(pair, IBV_WR_RDMA_READ, remote_at(region, 0), LENGTH);
	check_refused(pair, IBV_WR_RDMA_WRITE, remote_at(region, 8 * PAGE), 1);
	device_reads(bystander, region, 0, 8 * PAGE, 1);

	map_over(region->data + 8 * PAGE, PAGE);
	device_reads(pair, region, 8 * PAGE, PAGE, 0);
}

static void forbidden(void)
{
	start();
	CHECK_SYS(mprotect(region->data, PAGE, PROT_NONE));
	check_refused(pair, IBV_WR_RDMA_READ, remote_at(region, 0), 1);
	check_refused(pair, IBV_WR_RDMA_WRITE, remote_at(region, 0), 1);
	check_local_errors(0, false);

	CHECK_SYS(mprotect(region->data, PAGE, PROT_READ | PROT_WRITE));
	device_reads(pair, region, 0, LENGTH, 1);
}

static void partly_read_only(void)
{
	struct pair bystander;

	start();
	bystander = pair_new(device, IBV_QPT_RC);
	CHECK_SYS(mprotect(region->data + 4 * PAGE, 4 * PAGE, PROT_READ));
	device_reads(pair, region, 0, LENGTH, 1);
	check_refused(pair, IBV_WR_RDMA_WRITE, remote_at(region, 5 * PAGE), 1);
	check_local_errors(5 * PAGE, true);
	CHECK_PATTERN(region->data, LENGTH, 1);

	device_writes(bystander, region, 0, 4 * PAGE, 2);
	device_writes(bystander, region, 8 * PAGE, 8 * PAGE, 3);
	CHECK_PATTERN(region->data, 4 * PAGE, 2);
	CHECK_PATTERN(region->data + 8 * PAGE, 8 * PAGE, 3);

	CHECK_SYS(mprotect(region->data, LENGTH, PROT_READ | PROT_WRITE));
	device_writes(pair, region, 0, LENGTH, 4);
	CHECK_PATTERN(region->data, LENGTH, 4);
}

static void mapped_after_registration(void)
{
	uint8_t *memory = map_anonymous(LENGTH);

	start();
	CHECK_SYS(munmap(memory, LENGTH));
	region = buffer_over(device, paging, memory, LENGTH);
	map_over(memory, LENGTH);
	device_writes(pair, region, 0, LENGTH, 2);
	CHECK_PATTERN(memory, LENGTH, 2);
}

int main(void)
{
	for (paging = ODP; paging <= IMPLICIT; paging++) {
		const char *name = paging_names[paging];

		ktap_run(map_fixed, "%s: mmap(MAP_FIXED) gives the device the new pages", name);
		ktap_run(dontneed, "%s: MADV_DONTNEED drops just its pages", name);
		ktap_run(moved_by_mremap, "%s: mremap takes pages away and brings others", name);
		ktap_run(unmapped, "%s: an unmapped page fails one QP", name);
		ktap_run(forbidden, "%s: PROT_NONE fails every operation", name);
		ktap_run(partly_read_only, "%s: read-only pages fail only writes to them", name);
		ktap_run(mapped_after_registration, "%s: memory may be mapped later", name);
	}
	return ktap_done();
}
