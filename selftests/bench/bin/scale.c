// SPDX-License-Identifier: GPL-2.0
/*
 * scale DEVICE qps|regions COUNT
 *
 * Creates a tenth of COUNT objects, then the rest. Prints the time and kernel
 * memory that one object took in each stage, and the cost of an 8-byte WRITE
 * when the WRITEs are spread at random over the few and over all of them.
 *
 * scale DEVICE idle COUNT
 *
 * Uses COUNT queue pairs and an on-demand region once, then sleeps.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench.h"

#define SLICES		21
#define SLICE_WRITES	2000

static struct bench_device device;
static struct bench_write base;
/* For each object, a WRITE that uses it. */
static struct bench_write *uses;

static void add_qps(size_t first, size_t end)
{
	for (size_t i = first; i < end; i += 2) {
		struct ibv_qp *pair[2];

		bench_connect(&device, pair);
		uses[i] = base;
		uses[i].qp = pair[0];
		uses[i + 1] = base;
		uses[i + 1].qp = pair[1];
	}
}

/* The regions share a page, so that only the number of keys differs between stages. */
static void add_regions(size_t first, size_t end)
{
	for (size_t i = first; i < end; i++) {
		uses[i] = base;
		uses[i].rkey = bench_register(&device, base.to, base.length, 0)->rkey;
	}
}

static void result(const char *name, const char *stage, double value)
{
	char full[32];

	snprintf(full, sizeof(full), "%s.%s", name, stage);
	bench_result(full, value);
}

static void grow(void (*add)(size_t, size_t), size_t first, size_t end, const char *stage)
{
	double kernel = bench_kernel_bytes(), start = bench_seconds();

	add(first, end);
	result("create", stage, (bench_seconds() - start) / (end - first) * 1e6);
	result("memory", stage, (bench_kernel_bytes() - kernel) / (end - first));
}

static double write_us(size_t objects)
{
	static struct bench_write writes[SLICE_WRITES];
	double times[SLICES];

	for (int slice = 0; slice < SLICES; slice++) {
		for (size_t i = 0; i < SLICE_WRITES; i++)
			writes[i] = uses[random() % objects];
		times[slice] = bench_stream(&device, writes, SLICE_WRITES, BENCH_DEPTH);
	}
	return bench_median(times, SLICES) / SLICE_WRITES * 1e6;
}

int main(int argc, char **argv)
{
	size_t count = argc == 4 ? strtoul(argv[3], NULL, 0) : 0;
	void (*add)(size_t first, size_t end);
	struct ibv_qp *pair[2];
	struct ibv_mr *region;
	char *memory;
	bool idle;

	if (!count || count % 20)
		errx(2, "usage: scale DEVICE qps|regions|idle COUNT (a multiple of 20)");
	idle = !strcmp(argv[2], "idle");
	add = strcmp(argv[2], "regions") ? add_qps : add_regions;
	uses = calloc(count, sizeof(*uses));
	bench_require(uses, "calloc");

	device = bench_open(argv[1]);
	bench_connect(&device, pair);
	memory = bench_map_filled(BENCH_PAGE, false);
	region = bench_register(&device, memory, BENCH_PAGE, idle ? IBV_ACCESS_ON_DEMAND : 0);
	base = (struct bench_write){ pair[0], memory, region->lkey, memory + 64, region->rkey, 8 };

	if (idle) {
		add_qps(0, count);
		bench_stream(&device, uses, count, BENCH_DEPTH);
		bench_result("idle", count);
		pause();
		return 0;
	}
	grow(add, 0, count / 10, "few");
	result("write", "few", write_us(count / 10));
	grow(add, count / 10, count, "many");
	result("write", "many", write_us(count));
	return 0;
}
