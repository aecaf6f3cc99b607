// SPDX-License-Identifier: GPL-2.0
/* Faults and invalidations as an administrator sees them: per region, in total, and traced. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mapping.h"
#include "selftest.h"

#define TRACING "/sys/kernel/tracing"

static const char *const names[] = {
	"page_faults", "page_faults_handled", "page_invalidations", "page_invalidations_handled",
	"page_prefetch",
};

/* What exercise() adds to each. */
static const long expected[] = { 8, 1, 3, 1, 5 };

static struct device *device;

static void exercise(void)
{
	struct buffer *region = buffer_over(device, ODP, map_anonymous(13 * PAGE), 13 * PAGE);
	struct ibv_sge tail = local_at(region, 8 * PAGE, 5 * PAGE);

	CHECK_OK(ibv_advise_mr(device->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
			       IBV_ADVISE_MR_FLAG_FLUSH, &tail, 1));
	device_writes(pair_new(device, IBV_QPT_RC), region, 0, 8 * PAGE, 1);
	CHECK_SYS(madvise(region->data + PAGE, 3 * PAGE, MADV_DONTNEED));
}

/* The values of one counter in the output of `rdma stat show`: their sum and how many. */
static long shown(const char *object, const char *name, int *count)
{
	char command[128], word[64];
	long sum = 0, value;
	FILE *output;

	snprintf(command, sizeof(command), "rdma stat show %s", object);
	output = CHECK_PTR(popen(command, "r"));
	for (*count = 0; fscanf(output, "%63s", word) == 1;) {
		if (!strcmp(word, name) && fscanf(output, "%ld", &value) == 1) {
			sum += value;
			*count += value != 0;
		}
	}
	CHECK_EQ(pclose(output), 0);
	return sum;
}

static void per_region(void)
{
	int regions;

	device = device_open();
	buffer_new(device, ODP, PAGE);
	exercise();
	exercise();
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		ktap_context("%s", names[i]);
		CHECK_EQ(shown("mr", names[i], &regions), 2 * expected[i]);
		CHECK_EQ(regions, 2);
	}
}

static void totals(void)
{
	long before[ARRAY_SIZE(names)];
	int lines;

	device = device_open();
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		before[i] = counter(device, names[i]);
	exercise();
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		ktap_context("%s", names[i]);
		CHECK_EQ(shown("link", names[i], &lines) - before[i], expected[i]);
	}
}

static void tracepoints(void)
{
	char *trace;

	device = device_open();
	write_text("1", TRACING "/instances/odp/events/ferrule/enable");
	exercise();
	trace = read_text(TRACING "/instances/odp/trace");
	CHECK(strstr(trace, "fault"));
	CHECK(strstr(trace, "invalidat"));
}

int main(void)
{
	ktap_run(per_region, "rdma stat show mr counts for each region");
	ktap_run(totals, "rdma stat show link has the totals");
	shell("mountpoint -q " TRACING " || mount -t tracefs none " TRACING);
	shell("mkdir " TRACING "/instances/odp");
	ktap_run(tracepoints, "faults and invalidations are traced");
	CHECK_SYS(rmdir(TRACING "/instances/odp"));
	return ktap_done();
}
