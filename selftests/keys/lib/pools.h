/* SPDX-License-Identifier: GPL-2.0 */
/* The key cache as `rdma resource` shows and drives it. */
#ifndef SELFTEST_POOLS_H
#define SELFTEST_POOLS_H

/* Sums over the pools that a filter such as "ats 1" selects. */
struct pools {
	long idle, in_use, pinned;
};

struct pools pools_show(const char *filter);
void pools_set_aging(unsigned int seconds);
/* Lets every idle key age out, and restores the usual period. */
void pools_empty(void);

#endif
