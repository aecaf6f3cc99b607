// SPDX-License-Identifier: GPL-2.0
/* Maps, registers, fills and compares buffers. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "buffer.h"
#include "ktap.h"

enum { GUARD_SEED = 0x6a7d };

const char *const paging_names[PAGINGS] = { "pinned", "on demand", "implicit" };

static uint64_t pattern_word(uint64_t seed, size_t index)
{
	uint64_t state = seed * 0x100000001b3 + index;

	return seed ? random_next(&state) : 0;
}

static void pattern_fill_from(uint8_t *bytes, size_t length, uint64_t seed, size_t from)
{
	while (length) {
		uint64_t word = pattern_word(seed, from / 8);
		size_t count = MIN(length, 8 - from % 8);

		if (count == 8)
			memcpy(bytes, &word, 8);
		else
			memcpy(bytes, (uint8_t *)&word + from % 8, count);
		bytes += count;
		from += count;
		length -= count;
	}
}

void pattern_fill(void *start, size_t length, uint64_t seed)
{
	pattern_fill_from(start, length, seed, 0);
}

static void compare(const char *file, int line, const uint8_t *got, const uint8_t *wanted,
		    size_t length, size_t base)
{
	if (!memcmp(got, wanted, length))
		return;
	for (size_t i = 0; i < length; i++)
		if (got[i] != wanted[i])
			ktap_fail(file, line, "byte %zu (%p) is %#04x, not %#04x",
				  base + i, got + i, got[i], wanted[i]);
	ktap_fail(file, line, "bytes changed while they were compared");
}

void check_same_at(const char *file, int line, const void *got, const void *wanted, size_t length)
{
	compare(file, line, got, wanted, length, 0);
}

void check_pattern_at(const char *file, int line, const void *start, size_t length,
		      uint64_t seed, size_t from)
{
	uint8_t wanted[PAGE];

	for (size_t done = 0; done < length; done += PAGE) {
		size_t count = MIN(PAGE, length - done);

		pattern_fill_from(wanted, count, seed, from + done);
		compare(file, line, (const uint8_t *)start + done, wanted, count, done);
	}
}

struct ibv_mr *register_memory(struct device *device, enum paging paging, void *start,
			       size_t length, unsigned int access)
{
	if (paging != PINNED)
		access |= IBV_ACCESS_ON_DEMAND;
	if (paging == IMPLICIT)
		return CHECK_PTR(ibv_reg_mr(device->pd, NULL, SIZE_MAX, access));
	return CHECK_PTR(ibv_reg_mr(device->pd, start, length, access));
}

static size_t guard_before(const struct buffer *buffer)
{
	return buffer->data - buffer->map;
}

static size_t guard_after(const struct buffer *buffer)
{
	return buffer->map_length - guard_before(buffer) - buffer->length;
}

struct buffer *buffer_create(struct device *device, enum paging paging, size_t offset,
			     size_t length, unsigned int access)
{
	struct buffer *buffer = CHECK_PTR(malloc(sizeof(*buffer)));

	buffer->map_length = roundup(offset + length, PAGE) + 2 * PAGE;
	buffer->map = CHECK_PTR(mmap(NULL, buffer->map_length, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
	buffer->data = buffer->map + PAGE + offset;
	buffer->length = length;
	pattern_fill(buffer->map, guard_before(buffer), GUARD_SEED);
	pattern_fill(buffer->data + length, guard_after(buffer), GUARD_SEED);
	buffer->mr = register_memory(device, paging, buffer->data, length, access);
	return buffer;
}

struct buffer *buffer_new(struct device *device, enum paging paging, size_t length)
{
	return buffer_create(device, paging, 0, length, ACCESS_ALL);
}

void check_guards(const struct buffer *buffer)
{
	check_pattern_at("guard before the buffer", 0, buffer->map, guard_before(buffer),
			 GUARD_SEED, 0);
	check_pattern_at("guard after the buffer", 0, buffer->data + buffer->length,
			 guard_after(buffer), GUARD_SEED, 0);
}

void buffer_free(struct buffer *buffer)
{
	check_guards(buffer);
	if (buffer->mr)
		CHECK_OK(ibv_dereg_mr(buffer->mr));
	CHECK_SYS(munmap(buffer->map, buffer->map_length));
	free(buffer);
}

void buffer_fill(struct buffer *buffer, uint64_t seed)
{
	pattern_fill(buffer->data, buffer->length, seed);
}

void check_buffer(const struct buffer *buffer, uint64_t seed)
{
	CHECK_PATTERN(buffer->data, buffer->length, seed);
	check_guards(buffer);
}
