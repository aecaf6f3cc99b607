// SPDX-License-Identifier: GPL-2.0
/* Creates and drives dma-bufs. */
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "dmabuf.h"
#include "ktap.h"

struct udmabuf udmabuf_of(int memfd, size_t length)
{
	int device = CHECK_SYS(open("/dev/udmabuf", O_RDWR));
	struct udmabuf_create create = { .memfd = memfd, .size = length };
	struct udmabuf made;

	CHECK_SYS(fcntl(create.memfd, F_ADD_SEALS, F_SEAL_SHRINK));
	made.fd = CHECK_SYS(ioctl(device, UDMABUF_CREATE, &create));
	made.data = map_shared(NULL, length, create.memfd, 0);
	close(create.memfd);
	close(device);
	return made;
}

struct udmabuf udmabuf_new(size_t length)
{
	return udmabuf_of(memory_file(length), length);
}

void test_module_load(const char *name)
{
	shell("insmod \"$FERRULE_BUILD\"/kmod/%s.ko", name);
}

/* The kernel may release the last dma-buf, and so its module, a moment after a case ends. */
void test_module_unload(const char *name)
{
	WAIT_FOR(read_number("/sys/module/%s/refcnt", name) == 0);
	shell("rmmod %s", name);
}

struct movable movable_new(size_t length, bool with_vmap)
{
	struct exporter_create create = { .size = length, .no_vmap = !with_vmap };
	struct movable made;

	made.control = CHECK_SYS(open("/dev/" EXPORTER_NAME, O_RDWR));
	made.fd = CHECK_SYS(ioctl(made.control, EXPORTER_CREATE, &create));
	return made;
}

void movable_command(struct movable movable, unsigned long command)
{
	CHECK_SYS(ioctl(movable.control, command, 0));
}

struct exporter_state movable_state(struct movable movable)
{
	struct exporter_state state;

	CHECK_SYS(ioctl(movable.control, EXPORTER_STATE, &state));
	return state;
}

void movable_fill(struct movable movable, size_t offset, size_t length, uint64_t seed)
{
	void *bytes = CHECK_PTR(malloc(length));
	struct exporter_copy copy = { (uintptr_t)bytes, offset, length };

	pattern_fill(bytes, length, seed);
	CHECK_SYS(ioctl(movable.control, EXPORTER_WRITE, &copy));
	free(bytes);
}

void movable_check(struct movable movable, size_t offset, size_t length, uint64_t seed)
{
	void *bytes = CHECK_PTR(malloc(length));
	struct exporter_copy copy = { (uintptr_t)bytes, offset, length };

	CHECK_SYS(ioctl(movable.control, EXPORTER_READ, &copy));
	CHECK_PATTERN(bytes, length, seed);
	free(bytes);
}

struct buffer *dmabuf_register(struct device *device, int fd, size_t length, int extra)
{
	return buffer_at_iova(CHECK_PTR(ibv_reg_dmabuf_mr(device->pd, 0, length, GIB, fd,
							  ACCESS_ALL | extra)), GIB);
}
