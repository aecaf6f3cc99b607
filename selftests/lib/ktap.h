/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Test cases, checks and KTAP output.
 *
 * Each case runs in a process of its own under a time limit. A failed check
 * ends that process, and its exit releases whatever the case had opened, so
 * neither cases nor the library have error paths. Parameters reach a case
 * through variables that it inherits.
 *
 *	int main(void)
 *	{
 *		for (size = 1; size <= 4096; size *= 8)
 *			ktap_run(write_arrives, "a WRITE of %u bytes", size);
 *		return ktap_done();
 *	}
 */
#ifndef SELFTEST_KTAP_H
#define SELFTEST_KTAP_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* Seconds that each following case may take. */
extern unsigned int ktap_time_limit;

/* Runs one case, unless FERRULE_CASE is set and is no part of its name. */
void ktap_run(void (*test)(void), const char *name, ...);
/* Prints the plan and returns the exit status for main(). */
int ktap_done(void);
void ktap_note(const char *format, ...);
/* Says what the case is doing now; shown only if it then fails or hangs. */
void ktap_context(const char *format, ...);
_Noreturn void ktap_skip(const char *reason);
_Noreturn void ktap_fail(const char *file, int line, const char *format, ...);

void check_order(const char *file, int line, const char *text, bool holds,
		 long long left, long long right);
void *check_pointer(const char *file, int line, const char *text, void *pointer);
long check_call(const char *file, int line, const char *text, long result);
void check_zero(const char *file, int line, const char *text, int result);

#define FAIL(...) ktap_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_OP(left, op, right) ({						\
	long long __l = (left), __r = (right);					\
	check_order(__FILE__, __LINE__, #left " " #op " " #right, __l op __r, __l, __r); \
})
#define CHECK_EQ(left, right) CHECK_OP(left, ==, right)
#define CHECK_NE(left, right) CHECK_OP(left, !=, right)
#define CHECK_GE(left, right) CHECK_OP(left, >=, right)
#define CHECK_LE(left, right) CHECK_OP(left, <=, right)
/* For calls that return a pointer, or NULL with errno. Yields the pointer. */
#define CHECK_PTR(call) check_pointer(__FILE__, __LINE__, #call, (call))
/* For calls that return a negative number with errno. Yields the result. */
#define CHECK_SYS(call) check_call(__FILE__, __LINE__, #call, (call))
/* For calls that return 0, or else an errno or -1 with errno. */
#define CHECK_OK(call) check_zero(__FILE__, __LINE__, #call, (call))

/* Waits until a condition holds, and fails if patience_ms() is not enough. */
#define WAIT_FOR(condition) ({							\
	uint64_t __end = now_ms() + patience_ms();				\
	while (!(condition)) {							\
		if (now_ms() > __end)						\
			FAIL("timed out waiting for %s", #condition);		\
		sleep_ms(1);							\
	}									\
})

uint64_t now_ms(void);
void sleep_ms(unsigned int ms);
/* How long to wait for something that must happen, on a loaded emulator. */
unsigned int patience_ms(void);
bool long_form(void);
bool debug_kernel(void);
/* The count for this form of the test, a fifth of it on the debug kernel. */
unsigned long scaled(unsigned long short_count, unsigned long long_count);

/* Binds the calling thread to CPU 0 or 1, or skips the case if there are not both. */
void run_on_cpu(int cpu);

/* FERRULE_SEED, or a fixed number. */
uint64_t random_seed(void);
uint64_t random_next(uint64_t *state);
uint64_t random_below(uint64_t *state, uint64_t bound);

/* The format arguments make the path or the command; failure ends the case. */
char *read_text(const char *path, ...);
long long read_number(const char *path, ...);
void write_text(const char *text, const char *path, ...);
void shell(const char *command, ...);

#endif
