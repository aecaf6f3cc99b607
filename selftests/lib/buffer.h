/* SPDX-License-Identifier: GPL-2.0 */
/* Registered memory between guard bytes, and seeded patterns to fill it with. */
#ifndef SELFTEST_BUFFER_H
#define SELFTEST_BUFFER_H

#include "device.h"

#define PAGE ((size_t)PAGE_BYTES)
#define ACCESS_ALL (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | \
		    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

enum paging { PINNED, ODP, IMPLICIT, PAGINGS };
extern const char *const paging_names[PAGINGS];

struct buffer {
	uint8_t *data;
	size_t length;
	struct ibv_mr *mr;
	/* The mapping: a page or more of guard bytes on each side of the data. */
	uint8_t *map;
	size_t map_length;
};

/*
 * Maps and registers @length zero bytes that start @offset bytes into a page.
 * Only the guards are touched, so whole pages of data are not yet present.
 */
struct buffer *buffer_create(struct device *device, enum paging paging, size_t offset,
			     size_t length, unsigned int access);
/* Page-aligned, with ACCESS_ALL. */
struct buffer *buffer_new(struct device *device, enum paging paging, size_t length);
/* Checks the guards, too. */
void buffer_free(struct buffer *buffer);
void check_guards(const struct buffer *buffer);

/* For memory that the test maps itself. */
struct ibv_mr *register_memory(struct device *device, enum paging paging, void *start,
			       size_t length, unsigned int access);

/* Byte i of a pattern depends on the seed and on i alone; seed 0 is all zeros. */
void pattern_fill(void *start, size_t length, uint64_t seed);
/* Compares with the bytes of the pattern from index @from on. */
void check_pattern_at(const char *file, int line, const void *start, size_t length,
		      uint64_t seed, size_t from);
void check_same_at(const char *file, int line, const void *got, const void *wanted, size_t length);

#define CHECK_PATTERN(start, length, seed) \
	check_pattern_at(__FILE__, __LINE__, start, length, seed, 0)
#define CHECK_PATTERN_FROM(start, length, seed, from) \
	check_pattern_at(__FILE__, __LINE__, start, length, seed, from)
#define CHECK_SAME(got, wanted, length) check_same_at(__FILE__, __LINE__, got, wanted, length)

void buffer_fill(struct buffer *buffer, uint64_t seed);
/* Fails unless all the data is that pattern and the guards are intact. */
void check_buffer(const struct buffer *buffer, uint64_t seed);

#endif
