/* SPDX-License-Identifier: GPL-2.0 */
/* Holds pages back with userfaultfd, so that a fault lasts as long as a test likes. */
#ifndef SELFTEST_STALL_H
#define SELFTEST_STALL_H

#include <stddef.h>
#include <stdint.h>

struct stall {
	int fd;
	void *start;
	size_t length;
};

/* Discards whole anonymous pages; whoever touches them next waits. */
struct stall stall_begin(void *start, size_t length);
/* Returns the address of the next fault, once somebody waits there. */
void *stall_wait(struct stall *stall);
/* Supplies all the pages, filled with the pattern of @seed, and ends the stall. */
void stall_release(struct stall *stall, uint64_t seed);
/* Has a thread supply each page from @contents, @ms after somebody begins to wait for it. */
void stall_trickle(struct stall stall, const void *contents, unsigned int ms);

#endif
