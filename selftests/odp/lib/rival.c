// SPDX-License-Identifier: GPL-2.0
/* The second thread of the race tests. */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/sysinfo.h>
#include <time.h>

#include "ktap.h"
#include "rival.h"

static void (*action)(uint64_t *random);
static sem_t go, done;
static atomic_bool awake;

static void stay_on(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	CHECK_SYS(sched_setaffinity(0, sizeof(set), &set));
}

static void *rival(void *unused)
{
	uint64_t random = random_seed();

	stay_on(get_nprocs() - 1);
	while (!sem_wait(&go)) {
		awake = true;
		action(&random);
		sem_post(&done);
	}
	return unused;
}

void rival_start(void (*act)(uint64_t *random))
{
	pthread_t thread;

	action = act;
	CHECK_SYS(sem_init(&go, 0, 0));
	CHECK_SYS(sem_init(&done, 0, 0));
	CHECK_OK(pthread_create(&thread, NULL, rival, NULL));
	stay_on(0);
}

void rival_go(void)
{
	awake = false;
	CHECK_SYS(sem_post(&go));
	while (!awake)
		sched_yield();
}

void rival_wait(void)
{
	CHECK_SYS(sem_wait(&done));
}

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

void jitter(uint64_t *random, unsigned int microseconds)
{
	uint64_t end = now_ns() + random_below(random, microseconds * 1000ULL);

	while (now_ns() < end)
		continue;
}
