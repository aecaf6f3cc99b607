// SPDX-License-Identifier: GPL-2.0
/*
 * Shared mappings of files, on a real file system and in memory, where a write
 * that does not dirty its page is lost.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "keys.h"
#include "mapping.h"
#include "selftest.h"

#define LENGTH (64 * PAGE)
#define PLACE "/tmp/odp-files"

static struct device *device;
static struct buffer *region;
static struct pair pair;
static int fd;

static void start(void)
{
	device = device_open();
	pair = pair_new(device, IBV_QPT_RC);
	fd = CHECK_SYS(open(PLACE "/file", O_RDWR | O_CREAT | O_TRUNC, 0600));
	CHECK_SYS(ftruncate(fd, LENGTH));
	region = buffer_over(device, ODP, map_shared(NULL, LENGTH, fd, 0), LENGTH);
}

/* Writes back, drops the file's cache, and reads what reached the disk. */
static void check_on_disk(uint64_t seed)
{
	static uint8_t bytes[LENGTH];

	CHECK_SYS(msync(region->data, LENGTH, MS_SYNC));
	CHECK_SYS(madvise(region->data, LENGTH, MADV_DONTNEED));
	WAIT_FOR(!fsync(fd) && !posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) &&
		 !pages_in_core(region->data, LENGTH));
	CHECK_EQ(pread(fd, bytes, LENGTH, 0), LENGTH);
	CHECK_PATTERN(bytes, LENGTH, seed);
}

static void write_reaches_the_file(void)
{
	start();
	device_writes(pair, region, 0, LENGTH, 1);
	check_on_disk(1);
	device_reads(pair, region, 0, LENGTH, 1);
	device_writes(pair, region, 0, LENGTH, 2);
	check_on_disk(2);
}

static void write_after_writeback(void)
{
	start();
	device_writes(pair, region, 0, LENGTH, 1);
	CHECK_SYS(msync(region->data, LENGTH, MS_SYNC));
	device_writes(pair, region, 0, LENGTH, 2);
	check_on_disk(2);
}

static void write_after_prefetch(void)
{
	struct ibv_sge all;
	uint64_t faults;

	start();
	all = local_at(region, 0, LENGTH);
	CHECK_OK(ibv_advise_mr(device->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
			       IBV_ADVISE_MR_FLAG_FLUSH, &all, 1));
	faults = counter(device, "page_faults");
	device_writes(pair, region, 0, LENGTH, 1);
	CHECK_EQ(counter(device, "page_faults"), faults);
	check_on_disk(1);
}

static void write_before_deregistration(void)
{
	start();
	device_writes(pair, region, 0, LENGTH, 1);
	CHECK_OK(ibv_dereg_mr(region->mr));
	check_on_disk(1);
}

/* Blocks are allocated for the pages that are dirtied, so reading must dirty none. */
static void read_dirties_nothing(void)
{
	start();
	device_reads(pair, region, 0, LENGTH, 0);
	CHECK_OK(ibv_dereg_mr(region->mr));
	CHECK_SYS(fsync(fd));
	CHECK_EQ(lseek(fd, 0, SEEK_DATA), -1);
}

/*
 * A read fault maps a page of tmpfs writable but clean, so the WRITE needs no
 * fault, and only the driver can know that reclaim must not drop the page.
 */
static void write_to_a_clean_page(void)
{
	uint8_t *memory = map_shared(NULL, 2 * LENGTH, memory_file(2 * LENGTH), 0);
	uint64_t faults;

	device = device_open();
	pair = pair_new(device, IBV_QPT_RC);
	region = buffer_over(device, ODP, memory, LENGTH);
	CHECK_PATTERN(memory, 2 * LENGTH, 0);
	device_reads(pair, region, 0, LENGTH, 0);
	faults = counter(device, "page_faults");
	device_writes(pair, region, 0, LENGTH, 1);
	CHECK_EQ(counter(device, "page_faults"), faults);

	/* That pages beyond the region go shows that reclaim ran. */
	WAIT_FOR(!madvise(memory, 2 * LENGTH, MADV_PAGEOUT) &&
		 pages_in_core(memory + LENGTH, LENGTH) < LENGTH / PAGE);
	CHECK_PATTERN(memory, LENGTH, 1);
}

static void truncated(void)
{
	start();
	device_writes(pair, region, 0, LENGTH, 1);
	CHECK_SYS(ftruncate(fd, LENGTH / 2));
	check_refused(pair, IBV_WR_RDMA_WRITE, remote_at(region, LENGTH / 2), 1);
	check_refused(pair, IBV_WR_RDMA_READ, remote_at(region, LENGTH - 1), 1);
	device_reads(pair, region, 0, LENGTH / 2, 1);

	CHECK_SYS(ftruncate(fd, LENGTH));
	device_reads(pair, region, LENGTH / 2, LENGTH / 2, 0);
	CHECK_SYS(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 4 * PAGE));
	device_reads(pair, region, 0, 4 * PAGE, 0);
	device_writes(pair, region, 0, LENGTH, 2);
	check_on_disk(2);
}

int main(void)
{
	shell("mkdir " PLACE " && mkfs.ext4 -q -b 4096 " PLACE ".img 16M >/dev/null");
	shell("mount -o loop " PLACE ".img " PLACE);
	ktap_run(write_reaches_the_file, "a WRITE reaches the file");
	ktap_run(write_after_writeback, "a WRITE after writeback dirties the page again");
	ktap_run(write_after_prefetch, "a WRITE after a write prefetch counts no fault");
	ktap_run(write_before_deregistration, "a WRITE outlives its region");
	ktap_run(read_dirties_nothing, "a READ dirties nothing");
	ktap_run(write_to_a_clean_page, "a WRITE to a clean page of tmpfs survives reclaim");
	ktap_run(truncated, "truncation and holes take pages away");
	shell("umount --lazy " PLACE " && rm -r " PLACE " " PLACE ".img");
	return ktap_done();
}
