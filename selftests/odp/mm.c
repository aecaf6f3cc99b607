// SPDX-License-Identifier: GPL-2.0
/*
 * The memory manager changes the pages behind a region and keeps their
 * contents: copy-on-write, compaction, and the making and splitting of huge
 * pages.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 * ferrule-run: provider=ferrule
 */
#include <fcntl.h>
#include <linux/mman.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keys.h"
#include "mapping.h"
#include "selftest.h"

static enum paging paging;
static struct device *device;
static struct buffer *region;
static struct pair pair;

static void start(uint8_t *memory, size_t length)
{
	device = device_open();
	pair = pair_new(device, IBV_QPT_RC);
	region = buffer_over(device, paging, memory, length);
	device_writes(pair, region, 0, length, 1);
}

/* The CPU and the device each see what the other wrote last. */
static void check_coherent(size_t offset, size_t length)
{
	pattern_fill(region->data + offset, length, 2);
	device_reads(pair, region, offset, length, 2);
	device_writes(pair, region, offset, length, 3);
	CHECK_PATTERN(region->data + offset, length, 3);
}

static uint64_t frame_of(const void *address)
{
	static int fd;
	uint64_t entry;

	if (!fd)
		fd = CHECK_SYS(open("/proc/self/pagemap", O_RDONLY));
	CHECK_EQ(pread(fd, &entry, 8, (uintptr_t)address / PAGE * 8), 8);
	return entry & ((1ULL << 55) - 1);
}

static long long huge_bytes(void)
{
	return proc_field("/proc/self/smaps_rollup", "AnonHugePages") * KIB;
}

static void check_copy_on_write(void)
{
	size_t half = region->length / 2;
	int gate[2], status;
	pid_t child;
	char byte;

	CHECK_SYS(pipe(gate));
	child = CHECK_SYS(fork());
	if (!child) {
		close(gate[1]);
		CHECK_EQ(read(gate[0], &byte, 1), 0);
		check_buffer(region, 1);
		buffer_fill(region, 9);
		_exit(0);
	}

	/* The device breaks the sharing of one half; the CPU, of the other once it was read. */
	device_writes(pair, region, 0, half, 4);
	CHECK_PATTERN(region->data, half, 4);
	move_bytes(pair, IBV_WR_RDMA_READ, buffer_new(device, PINNED, half), 0, region, half, half);
	check_coherent(half, half);

	close(gate[1]);
	CHECK_SYS(waitpid(child, &status, 0));
	CHECK_EQ(status, 0);
	device_reads(pair, region, 0, half, 4);
}

static void forked(void)
{
	start(map_anonymous(32 * PAGE), 32 * PAGE);
	check_copy_on_write();
}

static void collapsed_and_split(void)
{
	long long huge, splits;
	uint64_t frame;

	start(map_anonymous(TRANSPARENT_PAGE), HUGE_PAGE);
	frame = frame_of(region->data);
	huge = huge_bytes();
	CHECK_SYS(madvise(region->data, TRANSPARENT_PAGE, MADV_HUGEPAGE));
	WAIT_FOR(!madvise(region->data, TRANSPARENT_PAGE, MADV_COLLAPSE));
	CHECK_GE(huge_bytes() - huge, TRANSPARENT_PAGE);
	CHECK_NE(frame_of(region->data), frame);
	device_reads(pair, region, 0, HUGE_PAGE, 1);
	check_coherent(0, HUGE_PAGE);

	/* Advice about part of a huge page splits the folio, not just its mapping. */
	splits = proc_field("/proc/vmstat", "thp_split_page");
	WAIT_FOR(!madvise(region->data + PAGE, PAGE, MADV_COLD) &&
		 proc_field("/proc/vmstat", "thp_split_page") > splits);
	device_reads(pair, region, 0, HUGE_PAGE, 3);
	CHECK_SYS(madvise(region->data + PAGE, PAGE, MADV_DONTNEED));
	device_reads(pair, region, PAGE, PAGE, 0);
	check_coherent(0, HUGE_PAGE);
}

static void transparent_huge_pages(void)
{
	uint8_t *memory = map_anonymous(2 * TRANSPARENT_PAGE);

	CHECK_SYS(madvise(memory, 2 * TRANSPARENT_PAGE, MADV_HUGEPAGE));
	start(memory, 2 * HUGE_PAGE);
	/* A fault settles for small pages if it finds no huge one: 512 MiB, with 64 KiB pages. */
	WAIT_FOR(!madvise(memory, TRANSPARENT_PAGE, MADV_COLLAPSE));
	CHECK_GE(huge_bytes(), TRANSPARENT_PAGE);
	check_buffer(region, 1);
	check_copy_on_write();
}

static void hugetlb(void)
{
	start(map_hugetlb(2 * HUGE_PAGE), 2 * HUGE_PAGE);
	check_buffer(region, 1);
	check_coherent(HUGE_PAGE - 5001, 10000);
	CHECK_SYS(madvise(region->data + HUGE_PAGE, HUGE_PAGE, MADV_DONTNEED));
	device_reads(pair, region, HUGE_PAGE, 3 * PAGE, 0);
	check_coherent(HUGE_PAGE + 77, 3 * PAGE);
}

/* Pages are taken in turn with a filler that is then freed, which leaves them worth moving. */
static bool compaction_moves_pages(uint8_t *filler)
{
	size_t pages = region->length / PAGE, moved = 0;
	uint64_t *frames = CHECK_PTR(calloc(pages, sizeof(*frames)));

	CHECK_SYS(madvise(region->data, region->length, MADV_DONTNEED));
	for (size_t i = 0; i < pages; i++) {
		region->data[i * PAGE] = 1;
		filler[i * PAGE] = 1;
		frames[i] = frame_of(region->data + i * PAGE);
	}
	device_writes(pair, region, 0, region->length, 1);
	CHECK_SYS(madvise(filler, region->length, MADV_DONTNEED));

	write_text("1", "/proc/sys/vm/compact_memory");
	for (size_t i = 0; i < pages; i++)
		moved += frame_of(region->data + i * PAGE) != frames[i];
	free(frames);
	return moved;
}

static void compacted(void)
{
	uint8_t *filler = map_anonymous(4 * MIB);

	start(map_anonymous(4 * MIB), 4 * MIB);
	WAIT_FOR(compaction_moves_pages(filler));
	device_reads(pair, region, 0, region->length, 1);
	check_coherent(0, region->length);
}

int main(void)
{
	for (paging = ODP; paging <= IMPLICIT; paging++) {
		const char *name = paging_names[paging];

		ktap_run(forked, "%s: after fork, the device writes only to the parent", name);
		ktap_run(transparent_huge_pages, "%s: the same on transparent huge pages", name);
		ktap_run(collapsed_and_split, "%s: a huge page is collapsed and split", name);
		ktap_run(hugetlb, "%s: hugetlb pages", name);
		ktap_run(compacted, "%s: compaction migrates pages that the device uses", name);
	}
	release_huge_pages();
	return ktap_done();
}
