/* SPDX-License-Identifier: GPL-2.0 */
/* Memory that a test maps and changes itself, and what the kernel reports about it. */
#ifndef SELFTEST_MAPPING_H
#define SELFTEST_MAPPING_H

#include <sys/mman.h>

#include "work.h"

/* Hugetlb has this size with every page size. A transparent huge page is what one PMD maps. */
#define HUGE_PAGE ((size_t)2 << 20)
#define TRANSPARENT_PAGE (PAGE / sizeof(uint64_t) * PAGE)

/* Untouched small pages, aligned to any huge page, with nothing accessible on either side. */
uint8_t *map_anonymous(size_t length);
/* Puts untouched anonymous pages in place of whatever is at @start. */
void map_over(void *start, size_t length);
/* A shared mapping, at @start unless that is NULL. */
uint8_t *map_shared(void *start, size_t length, int fd, size_t offset);
int memory_file(size_t length);
/* A page of hugetlbfs. Follow the cases that use one with release_huge_pages(). */
uint8_t *map_hugetlb(size_t length);
void allow_huge_pages(void);
void release_huge_pages(void);

/* Registers such memory with ACCESS_ALL, as a buffer without guard bytes. */
struct buffer *buffer_over(struct device *device, enum paging paging, void *start, size_t length);
/* A buffer whose data pointer is the region's IOVA, which the CPU may be unable to use. */
struct buffer *buffer_at_iova(struct ibv_mr *mr, uint64_t iova);

/* The device stores a pattern in part of @buffer, or must find it there, as a responder. */
void device_writes(struct pair pair, struct buffer *buffer, size_t offset, size_t length,
		   uint64_t seed);
void device_reads(struct pair pair, struct buffer *buffer, size_t offset, size_t length,
		  uint64_t seed);
/* Fails unless a WRITE or READ gets a remote access error. Reconnects the pair. */
void check_refused(struct pair pair, enum ibv_wr_opcode opcode, struct ibv_sge remote,
		   size_t length);

/* The number after @name at the start of a line of /proc/meminfo or the like. */
long long proc_field(const char *path, const char *name);
/* How many pages of the range the process has in memory. */
size_t pages_in_core(void *start, size_t length);
/* Free memory in bytes, with what waits on the per-CPU lists. */
long long free_memory(void);

#endif
