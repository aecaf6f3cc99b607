/* SPDX-License-Identifier: GPL-2.0 */
/* A thread on another CPU that acts once in each round of a race. */
#ifndef SELFTEST_RIVAL_H
#define SELFTEST_RIVAL_H

#include <stdint.h>

/* Keeps the caller on the first CPU and starts the rival on the last. */
void rival_start(void (*act)(uint64_t *random));
/* Lets it act once, and returns when it is about to. */
void rival_go(void);
/* Returns when it has. */
void rival_wait(void);

/* Spins for a random time below the bound. A sleep would be too coarse. */
void jitter(uint64_t *random, unsigned int microseconds);

#endif
