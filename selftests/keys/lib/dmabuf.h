/* SPDX-License-Identifier: GPL-2.0 */
/* dma-bufs to register: from udmabuf, and from the exporter that moves its buffer. */
#ifndef SELFTEST_DMABUF_H
#define SELFTEST_DMABUF_H

#include "../../kmod/exporter.h"
#include "mapping.h"

struct udmabuf {
	int fd;
	uint8_t *data;
};

struct udmabuf udmabuf_new(size_t length);
/* Closes @memfd. */
struct udmabuf udmabuf_of(int memfd, size_t length);

struct movable {
	int control, fd;
};

/* Load and unload kmod/NAME.ko. */
void test_module_load(const char *name);
void test_module_unload(const char *name);

struct movable movable_new(size_t length, bool with_vmap);
/* One of the EXPORTER_* commands that take no argument. */
void movable_command(struct movable movable, unsigned long command);
struct exporter_state movable_state(struct movable movable);
void movable_fill(struct movable movable, size_t offset, size_t length, uint64_t seed);
void movable_check(struct movable movable, size_t offset, size_t length, uint64_t seed);

/* Registers the first @length bytes, with ACCESS_ALL and @extra, at IOVA 1 GiB. */
struct buffer *dmabuf_register(struct device *device, int fd, size_t length, int extra);

#endif
