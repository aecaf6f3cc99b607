// SPDX-License-Identifier: GPL-2.0
/* Holds pages back with userfaultfd. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "buffer.h"
#include "ktap.h"
#include "stall.h"

struct stall stall_begin(void *start, size_t length)
{
	int fd = CHECK_SYS(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK));
	struct uffdio_api api = { .api = UFFD_API };
	struct uffdio_register missing = {
		.range = { (uintptr_t)start, length },
		.mode = UFFDIO_REGISTER_MODE_MISSING,
	};

	CHECK_SYS(ioctl(fd, UFFDIO_API, &api));
	CHECK_SYS(ioctl(fd, UFFDIO_REGISTER, &missing));
	CHECK_SYS(madvise(start, length, MADV_DONTNEED));
	return (struct stall){ fd, start, length };
}

void *stall_wait(struct stall *stall)
{
	struct pollfd ready = { .fd = stall->fd, .events = POLLIN };
	struct uffd_msg message;

	if (!CHECK_SYS(poll(&ready, 1, patience_ms())))
		FAIL("nothing faulted on the pages held back");
	CHECK_EQ(read(stall->fd, &message, sizeof(message)), sizeof(message));
	CHECK_EQ(message.event, UFFD_EVENT_PAGEFAULT);
	return (void *)(uintptr_t)message.arg.pagefault.address;
}

void stall_release(struct stall *stall, uint64_t seed)
{
	void *contents = CHECK_PTR(malloc(stall->length));
	struct uffdio_copy copy = {
		.dst = (uintptr_t)stall->start,
		.src = (uintptr_t)contents,
		.len = stall->length,
	};

	pattern_fill(contents, stall->length, seed);
	CHECK_SYS(ioctl(stall->fd, UFFDIO_COPY, &copy));
	CHECK_SYS(close(stall->fd));
	free(contents);
}

struct trickle {
	struct stall stall;
	const uint8_t *contents;
	unsigned int ms;
};

static void *supply_pages(void *argument)
{
	const struct trickle *trickle = argument;
	struct pollfd ready = { .fd = trickle->stall.fd, .events = POLLIN };
	struct uffd_msg message;

	while (CHECK_SYS(poll(&ready, 1, -1))) {
		struct uffdio_copy copy = { .len = PAGE };

		/* Whoever waited may have gone since. */
		if (read(ready.fd, &message, sizeof(message)) < 0)
			continue;
		copy.dst = message.arg.pagefault.address;
		copy.src = (uintptr_t)trickle->contents + copy.dst - (uintptr_t)trickle->stall.start;
		sleep_ms(trickle->ms);
		CHECK(!ioctl(ready.fd, UFFDIO_COPY, &copy) || errno == EEXIST);
	}
	return NULL;
}

void stall_trickle(struct stall stall, const void *contents, unsigned int ms)
{
	struct trickle *trickle = CHECK_PTR(malloc(sizeof(*trickle)));
	pthread_t thread;

	*trickle = (struct trickle){ stall, contents, ms };
	CHECK_OK(pthread_create(&thread, NULL, supply_pages, trickle));
}
