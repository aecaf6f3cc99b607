// SPDX-License-Identifier: GPL-2.0
/* Maps memory, lets the device reach it, and reads the kernel's accounts of it. */
#include <linux/mman.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "ktap.h"
#include "mapping.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
#define HUGE_PAGES_ALLOWED "/sys/kernel/mm/hugepages/hugepages-2048kB/nr_overcommit_hugepages"

uint8_t *map_anonymous(size_t length)
{
	size_t reserved = length + 2 * TRANSPARENT_PAGE;
	void *space = CHECK_PTR(mmap(NULL, reserved, PROT_NONE, ANONYMOUS, -1, 0));
	uint8_t *start = (uint8_t *)roundup((uintptr_t)space + 1, TRANSPARENT_PAGE);

	map_over(start, length);
	return start;
}

void map_over(void *start, size_t length)
{
	CHECK_PTR(mmap(start, length, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0));
	CHECK_SYS(madvise(start, length, MADV_NOHUGEPAGE));
}

uint8_t *map_shared(void *start, size_t length, int fd, size_t offset)
{
	return CHECK_PTR(mmap(start, length, READ_WRITE, MAP_SHARED | (start ? MAP_FIXED : 0),
			      fd, offset));
}

int memory_file(size_t length)
{
	int fd = CHECK_SYS(memfd_create("selftest", MFD_ALLOW_SEALING));

	CHECK_SYS(ftruncate(fd, length));
	return fd;
}

void allow_huge_pages(void)
{
	write_text("16", HUGE_PAGES_ALLOWED);
}

uint8_t *map_hugetlb(size_t length)
{
	allow_huge_pages();
	return CHECK_PTR(mmap(NULL, length, READ_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | MAP_HUGE_2MB, -1, 0));
}

void release_huge_pages(void)
{
	write_text("0", HUGE_PAGES_ALLOWED);
}

struct buffer *buffer_at_iova(struct ibv_mr *mr, uint64_t iova)
{
	struct buffer *buffer = CHECK_PTR(malloc(sizeof(*buffer)));
	uint8_t *data = (uint8_t *)(uintptr_t)iova;

	*buffer = (struct buffer){ data, mr->length, mr, data, mr->length };
	return buffer;
}

struct buffer *buffer_over(struct device *device, enum paging paging, void *start, size_t length)
{
	struct ibv_mr *mr = register_memory(device, paging, start, length, ACCESS_ALL);
	struct buffer *buffer = buffer_at_iova(mr, (uintptr_t)start);

	buffer->length = length;
	buffer->map_length = length;
	return buffer;
}

/*
 * Pinned memory for the requester's end. It is kept from call to call, so that
 * it adds little to the counters of keys and nothing to those of faults.
 */
static struct buffer *staging(struct pair pair, size_t length)
{
	static struct buffer *buffer;

	if (buffer && (buffer->length < length || buffer->mr->pd != pair.a->device->pd)) {
		buffer_free(buffer);
		buffer = NULL;
	}
	if (!buffer)
		buffer = buffer_new(pair.a->device, PINNED, MAX(length, 64 * KIB));
	return buffer;
}

void device_writes(struct pair pair, struct buffer *buffer, size_t offset, size_t length,
		   uint64_t seed)
{
	struct buffer *source = staging(pair, length);

	pattern_fill(source->data, length, seed);
	move_bytes(pair, IBV_WR_RDMA_WRITE, buffer, offset, source, 0, length);
}

void device_reads(struct pair pair, struct buffer *buffer, size_t offset, size_t length,
		  uint64_t seed)
{
	struct buffer *sink = staging(pair, length);

	memset(sink->data, 0xee, length);
	move_bytes(pair, IBV_WR_RDMA_READ, sink, 0, buffer, offset, length);
	CHECK_PATTERN(sink->data, length, seed);
}

void check_refused(struct pair pair, enum ibv_wr_opcode opcode, struct ibv_sge remote,
		   size_t length)
{
	struct buffer *local = staging(pair, length);

	memset(local->data, 0xee, length);
	CHECK_EQ(transfer(pair.a, opcode, local_at(local, 0, length), remote),
		 IBV_WC_REM_ACCESS_ERR);
	pair_reconnect(pair);
}

long long proc_field(const char *path, const char *name)
{
	char *text = read_text("%s", path), *rest;

	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		size_t length = strlen(name);
		long long value;

		if (strncmp(line, name, length) || !strchr(": ", line[length]))
			continue;
		value = strtoll(line + length + 1, NULL, 10);
		free(text);
		return value;
	}
	FAIL("%s has no %s", path, name);
}

size_t pages_in_core(void *start, size_t length)
{
	size_t pages = howmany(length, PAGE), present = 0;
	unsigned char *flags = CHECK_PTR(malloc(pages));

	CHECK_SYS(mincore(start, length, flags));
	for (size_t i = 0; i < pages; i++)
		present += flags[i] & 1;
	free(flags);
	return present;
}

long long free_memory(void)
{
	long long pages;
	char *zones;

	write_text("1", "/proc/sys/vm/stat_refresh");
	pages = proc_field("/proc/vmstat", "nr_free_pages");
	zones = read_text("/proc/zoneinfo");
	for (char *at = strstr(zones, " count:"); at; at = strstr(at + 1, " count:"))
		pages += strtoll(at + strlen(" count:"), NULL, 10);
	free(zones);
	return pages * PAGE;
}
