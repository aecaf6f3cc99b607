// SPDX-License-Identifier: GPL-2.0
/* Signals neither fail a synchronous ibv_advise_mr() nor make it start again. */
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keys.h"
#include "mapping.h"
#include "selftest.h"

#define PAGES 4096
#define LENGTH (PAGES * PAGE)
#define SLOW_PAGES 8

static struct device *device;
static struct buffer *region;
static struct stall stall;
static int restart;
static unsigned int delay_ms, slow_pages;
static int ticks;

static void tick(int signal)
{
	(void)signal;
	__atomic_add_fetch(&ticks, 1, __ATOMIC_RELAXED);
}

static void start(void)
{
	device = device_open();
	region = buffer_over(device, ODP, map_anonymous(LENGTH), LENGTH);
}

static void stall_last(size_t pages)
{
	stall = stall_begin(region->data + LENGTH - pages * PAGE, pages * PAGE);
}

static int advise(void)
{
	struct ibv_sge all = local_at(region, 0, LENGTH);

	return ibv_advise_mr(device->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
			     IBV_ADVISE_MR_FLAG_FLUSH, &all, 1);
}

static void advise_under_timer(void)
{
	struct sigaction action = { .sa_handler = tick, .sa_flags = restart };
	struct itimerval on = { { 0, 2000 }, { 0, 2000 } }, off = {};
	int result;

	CHECK_SYS(sigaction(SIGALRM, &action, NULL));
	CHECK_SYS(setitimer(ITIMER_REAL, &on, NULL));
	result = advise();
	CHECK_SYS(setitimer(ITIMER_REAL, &off, NULL));
	CHECK_OK(result);
	CHECK_GE(__atomic_load_n(&ticks, __ATOMIC_RELAXED), 1);
	CHECK_EQ(key_info(device, region->mr->lkey).resident, PAGES);
}

static void cold_pages(void)
{
	start();
	advise_under_timer();
}

static void *supply_slowly(void *unused)
{
	static uint8_t zeros[PAGE];

	for (unsigned int left = slow_pages; left;) {
		struct uffdio_copy copy = {
			.dst = (uintptr_t)stall_wait(&stall) & ~(PAGE - 1),
			.src = (uintptr_t)zeros,
			.len = PAGE,
		};

		sleep_ms(delay_ms);
		if (ioctl(stall.fd, UFFDIO_COPY, &copy))
			CHECK_EQ(errno, EEXIST);
		else
			left--;
	}
	return unused;
}

static void slow(void)
{
	sigset_t alarm;
	pthread_t thread;

	start();
	stall_last(slow_pages);
	/* The signals must all go to the thread that advises. */
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	CHECK_OK(pthread_sigmask(SIG_BLOCK, &alarm, NULL));
	CHECK_OK(pthread_create(&thread, NULL, supply_slowly, NULL));
	CHECK_OK(pthread_sigmask(SIG_UNBLOCK, &alarm, NULL));
	advise_under_timer();
	CHECK_OK(pthread_join(thread, NULL));
}

static void *terminate_when_stuck(void *unused)
{
	stall_wait(&stall);
	CHECK_SYS(kill(getpid(), SIGTERM));
	return unused;
}

static void fatal_signal(void)
{
	pid_t child = CHECK_SYS(fork());
	pthread_t thread;
	int status;

	if (!child) {
		start();
		stall_last(1);
		CHECK_OK(pthread_create(&thread, NULL, terminate_when_stuck, NULL));
		FAIL("the call returned %d", advise());
	}
	CHECK_SYS(waitpid(child, &status, 0));
	CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
}

int main(void)
{
	for (int i = 0; i < 2; i++) {
		const char *how = i ? "with" : "without";

		restart = i ? SA_RESTART : 0;
		ktap_run(cold_pages, "cold pages under a timer %s SA_RESTART", how);
		slow_pages = SLOW_PAGES;
		delay_ms = 20;
		ktap_run(slow, "slow pages under a timer %s SA_RESTART", how);
		slow_pages = 1;
		delay_ms = 700;
		ktap_run(slow, "a page that outlasts a wait, %s SA_RESTART", how);
	}
	ktap_run(fatal_signal, "a fatal signal ends a wait for a page that never comes");
	return ktap_done();
}
