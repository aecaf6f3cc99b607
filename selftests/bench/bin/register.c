// SPDX-License-Identifier: GPL-2.0
/*
 * register DEVICE BYTES small|huge HELD SECONDS
 *
 * Times ibv_reg_mr plus ibv_dereg_mr of resident memory, in two ways:
 *  - first: HELD regions are registered and then all released, so that on a
 *    new device no registration finds a released key to reuse;
 *  - again: one region at a time for SECONDS, so that every registration can.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "bench.h"

#define MAX_HELD	1024
#define KEPT_ROUNDS	1024
#define MIN_ROUNDS	5

static double round_us(struct bench_device *device, void *memory, size_t length, int held)
{
	struct ibv_mr *regions[MAX_HELD];
	double start = bench_seconds();

	for (int i = 0; i < held; i++)
		regions[i] = bench_register(device, memory, length, 0);
	for (int i = 0; i < held; i++)
		bench_require(!ibv_dereg_mr(regions[i]), "ibv_dereg_mr");
	return (bench_seconds() - start) / held * 1e6;
}

int main(int argc, char **argv)
{
	struct bench_device device;
	double times[KEPT_ROUNDS], end;
	size_t length, rounds = 0;
	void *memory;
	int held;

	held = argc == 6 ? atoi(argv[4]) : 0;
	if (held < 1 || held > MAX_HELD)
		errx(2, "usage: register DEVICE BYTES small|huge HELD(1-%d) SECONDS", MAX_HELD);
	device = bench_open(argv[1]);
	length = strtoul(argv[2], NULL, 0);
	memory = bench_map_filled(length, !strcmp(argv[3], "huge"));

	/* Pays for lazy linking, and for an emulator's translation, with a key that stays taken. */
	round_us(&device, memory, BENCH_PAGE, 1);
	bench_register(&device, memory, BENCH_PAGE, 0);

	bench_result("first", round_us(&device, memory, length, held));
	end = bench_seconds() + atof(argv[5]);
	while (rounds < MIN_ROUNDS || bench_seconds() < end)
		times[rounds++ % KEPT_ROUNDS] = round_us(&device, memory, length, 1);
	bench_result("again", bench_median(times, MIN(rounds, KEPT_ROUNDS)));
	bench_result("rounds", rounds);
	return 0;
}
