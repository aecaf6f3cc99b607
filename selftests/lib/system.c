// SPDX-License-Identifier: GPL-2.0
/* Time, CPUs, the form of the run, seeded numbers, small files and commands. */
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "ktap.h"

uint64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void sleep_ms(unsigned int ms)
{
	usleep(ms * 1000);
}

unsigned int patience_ms(void)
{
	return debug_kernel() ? 60000 : 20000;
}

static bool variable_is(const char *name, const char *wanted)
{
	const char *value = getenv(name);

	return value && !strcmp(value, wanted);
}

bool long_form(void)
{
	return variable_is("FERRULE_LONG", "1");
}

bool debug_kernel(void)
{
	return variable_is("FERRULE_KERNEL", "debug");
}

unsigned long scaled(unsigned long short_count, unsigned long long_count)
{
	unsigned long count = long_form() ? long_count : short_count;

	return debug_kernel() ? (count + 4) / 5 : count;
}

void run_on_cpu(int cpu)
{
	cpu_set_t only;

	if (sysconf(_SC_NPROCESSORS_ONLN) < 2)
		ktap_skip("needs two CPUs");
	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	CHECK_SYS(sched_setaffinity(0, sizeof(only), &only));
}

uint64_t random_seed(void)
{
	const char *seed = getenv("FERRULE_SEED");

	return seed ? strtoull(seed, NULL, 0) : 4791;
}

/* SplitMix64: any state is valid, and neighbouring states are unrelated. */
uint64_t random_next(uint64_t *state)
{
	uint64_t mixed = *state += 0x9e3779b97f4a7c15;

	mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
	mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
	return mixed ^ mixed >> 31;
}

uint64_t random_below(uint64_t *state, uint64_t bound)
{
	return random_next(state) % bound;
}

static char *read_formatted(const char *format, va_list args)
{
	char path[PATH_MAX], *text = NULL;
	size_t size = 0;
	FILE *file;

	vsnprintf(path, sizeof(path), format, args);
	file = fopen(path, "r");
	if (!file)
		FAIL("%s: %s", path, strerror(errno));
	if (getdelim(&text, &size, '\0', file) < 0) {
		if (ferror(file))
			FAIL("%s: %s", path, strerror(errno));
		free(text);
		text = strdup("");
	}
	fclose(file);
	return text;
}

char *read_text(const char *path, ...)
{
	va_list args;
	char *text;

	va_start(args, path);
	text = read_formatted(path, args);
	va_end(args);
	return text;
}

long long read_number(const char *path, ...)
{
	long long number;
	char *text, *end;
	va_list args;

	va_start(args, path);
	text = read_formatted(path, args);
	va_end(args);
	number = strtoll(text, &end, 10);
	if (end == text)
		FAIL("not a number: %s", text);
	free(text);
	return number;
}

void write_text(const char *text, const char *path, ...)
{
	char name[PATH_MAX];
	va_list args;
	int fd;

	va_start(args, path);
	vsnprintf(name, sizeof(name), path, args);
	va_end(args);
	fd = open(name, O_WRONLY);
	if (fd < 0 || write(fd, text, strlen(text)) < 0)
		FAIL("writing '%s' to %s: %s", text, name, strerror(errno));
	close(fd);
}

void shell(const char *command, ...)
{
	char line[1024];
	va_list args;

	va_start(args, command);
	vsnprintf(line, sizeof(line), command, args);
	va_end(args);
	if (system(line))
		FAIL("failed: %s", line);
}
