// SPDX-License-Identifier: GPL-2.0
/* "habits NAME" does one of the things that processes do to a library which is loaded into them. */
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "selftest.h"

/* Keeps a function from being inlined, cloned or merged. Clang has no noipa. */
#if __has_attribute(noipa)
#define WHOLE __attribute__((noipa))
#else
#define WHOLE __attribute__((noinline))
#endif

/* It keeps its frame, and its call of another function does not become a jump. */
#define FRAME(name, statement) \
	static WHOLE void name(int size) { (void)size; statement; calls++; }

enum { ROUNDS = 10, THREADS = 4, MESSAGES = 300, SMALL_STACK = 32 << 10, FILES = 16 };

static struct device *device;
static struct ibv_cq *cq;
static volatile int calls;

/* A warning for each call stack, which counts its calls. */
FRAME(refused, CHECK(!ibv_create_cq(device->context, 1 << 30, NULL, NULL, 0)))
FRAME(shared, refused(0))
FRAME(first, shared(0))
FRAME(second, shared(0))
FRAME(elastic, *(volatile char *)alloca(size) = 0; refused(0))
FRAME(padded, volatile char room[64] = {}; elastic(size + room[0]))
FRAME(bare, elastic(size))
FRAME(handler, first(0))

/* These stacks have frames of one size, and so meet at the same stack pointers. */
FRAME(all_stacks, {
	first(0);
	for (volatile int i = 0; i < 2; i++)
		second(0);
	for (size = 16; size <= 256; size += 16) {
		padded(size);
		bare(size);
	}
	raise(SIGUSR1);
})

static void stacks(void)
{
	signal(SIGUSR1, handler);
	for (volatile int round = 0; round < ROUNDS; round++)
		all_stacks(0);
}

/* An error: the CQ has no event to acknowledge. */
static void err(void)
{
	ibv_ack_cq_events(cq, 1);
}

static void *err_and_exit(void *unused)
{
	(void)unused;
	err();
	exit(0);
}

static void exits_in_a_thread(void)
{
	pthread_t thread;

	CHECK_OK(pthread_create(&thread, NULL, err_and_exit, NULL));
	pthread_exit(NULL);
}

static void ends_its_last_thread(void)
{
	err();
	pthread_exit(NULL);
}

static void exits_at_once(void)
{
	err();
	_exit(0);
}

static void exits_quickly(void)
{
	err();
	quick_exit(0);
}

static void leave(int number)
{
	(void)number;
	exit(0);
}

/* The test sends the signal while the error is being printed. */
static void exits_in_a_handler(void)
{
	signal(SIGUSR1, leave);
	err();
}

static void is_killed(void)
{
	err();
	raise(SIGKILL);
}

static void executes(void)
{
	err();
	execl("/bin/true", "true", NULL);
}

static void errs_on_a_small_stack(void)
{
	static char stack[SMALL_STACK];
	ucontext_t here, there;

	CHECK_SYS(getcontext(&there));
	there.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	there.uc_link = &here;
	makecontext(&there, err, 0);
	CHECK_SYS(swapcontext(&here, &there));
	for (size_t i = 0; i < sizeof(stack) / 8; i++)
		CHECK(!stack[i]);
}

static void *exchange(void *unused)
{
	struct pair pair = pair_new(device, IBV_QPT_RC);
	struct buffer *from = buffer_new(device, PINNED, 64), *to = buffer_new(device, PINNED, 64);

	for (int i = 0; i < MESSAGES; i++)
		CHECK_EQ(transfer(pair.a, IBV_WR_RDMA_WRITE, local_at(from, 0, 64),
				  remote_at(to, 0)), IBV_WC_SUCCESS);
	pair_destroy(pair);
	return unused;
}

/* Each child has an error and fails for it, whatever the other threads were doing. */
static void forks_beside_threads(void)
{
	pthread_t threads[THREADS];
	int status;

	for (int i = 0; i < THREADS; i++)
		CHECK_OK(pthread_create(&threads[i], NULL, exchange, NULL));
	for (int round = 0; round < ROUNDS; round++) {
		if (!fork()) {
			cq = ibv_create_cq(device_open()->context, 1, NULL, NULL, 0);
			err();
			_exit(0);
		}
		CHECK_SYS(wait(&status));
		CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 1);
	}
	for (int i = 0; i < THREADS; i++)
		CHECK_OK(pthread_join(threads[i], NULL));
}

static void *await_event(void *channel)
{
	struct ibv_cq *woken;
	void *cookie;

	ibv_get_cq_event(channel, &woken, &cookie);
	return NULL;
}

static void cancels_a_sleeper(void)
{
	struct ibv_comp_channel *channel = CHECK_PTR(ibv_create_comp_channel(device->context));
	pthread_t thread;
	void *result;

	CHECK_OK(pthread_create(&thread, NULL, await_event, channel));
	CHECK_OK(pthread_cancel(thread));
	CHECK_OK(pthread_join(thread, &result));
	CHECK(result == PTHREAD_CANCELED);
	CHECK_OK(ibv_destroy_comp_channel(channel));
}

/* The polls before the destroy take the short way, which must not hide the one after it. */
static void spins_on_a_destroyed_cq(void)
{
	struct ibv_wc wc;

	for (int i = 0; i < 3; i++)
		CHECK_EQ(ibv_poll_cq(cq, 1, &wc), 0);
	CHECK_OK(ibv_destroy_cq(cq));
	for (int i = 0; i < 3; i++)
		CHECK(ibv_poll_cq(cq, 1, &wc) < 0);
}

/* As a daemon does. The layer must neither miss a file of its own nor close one of the program's. */
static void closes_its_files(void)
{
	struct buffer *from, *to;
	struct stat status;
	struct pair pair;

	closefrom(3);
	for (int i = 0; i < FILES; i++)
		CHECK_EQ(open("/dev/null", O_RDONLY), 3 + i);
	device = device_open();
	pair = pair_new(device, IBV_QPT_RC);
	from = buffer_new(device, PINNED, 64);
	to = buffer_new(device, PINNED, 64);
	/* Only the driver sees this error. */
	post_send(pair.a, 1, IBV_WR_RDMA_WRITE, local_at(from, 0, 64), remote_at(to, 0));
	from->data[0]++;
	EXPECT_OK(pair.a->send_cq, 1);
	CHECK_OK(ibv_close_device(device->context));
	for (int i = 0; i < FILES; i++)
		CHECK(!fstat(3 + i, &status) && S_ISCHR(status.st_mode));
}

static WHOLE void discard(void *block)
{
	free(block);
	calls++;
}

/* Of the two blocks, only the one that the region has moved to is in use. */
static void moves_a_region(void)
{
	char *former = malloc(64), *present = malloc(64);
	struct ibv_mr *mr = CHECK_PTR(ibv_reg_mr(device->pd, former, 64, IBV_ACCESS_LOCAL_WRITE));
	struct pair pair = pair_new(device, IBV_QPT_RC);

	CHECK_OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, present, 64, 0));
	post_recv(pair.b, 1, (struct ibv_sge){ (uintptr_t)present, 64, mr->lkey });
	free(former);
	discard(present);
}

#define HABIT(function) { #function, function }

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} habits[] = {
		HABIT(stacks), HABIT(exits_in_a_thread), HABIT(ends_its_last_thread),
		HABIT(exits_at_once), HABIT(exits_quickly), HABIT(is_killed), HABIT(executes),
		HABIT(errs_on_a_small_stack), HABIT(forks_beside_threads), HABIT(cancels_a_sleeper),
		HABIT(spins_on_a_destroyed_cq), HABIT(closes_its_files), HABIT(moves_a_region),
		HABIT(exits_in_a_handler),
	};

	CHECK_EQ(argc, 2);
	device = device_open();
	cq = CHECK_PTR(ibv_create_cq(device->context, 1, NULL, NULL, 0));
	for (size_t i = 0; i < ARRAY_SIZE(habits); i++) {
		if (!strcmp(argv[1], habits[i].name)) {
			habits[i].run();
			return 0;
		}
	}
	return 2;
}
