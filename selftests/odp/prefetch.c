// SPDX-License-Identifier: GPL-2.0
/* ibv_advise_mr(): each advice, with and without waiting, and its errors. */
#include "keys.h"
#include "mapping.h"
#include "selftest.h"

#define PAGES 600
#define LENGTH (PAGES * PAGE)
#define FOR_READ IBV_ADVISE_MR_ADVICE_PREFETCH
#define FOR_WRITE IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE
#define NO_FAULT IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT
#define FLUSH IBV_ADVISE_MR_FLAG_FLUSH

static enum paging paging;
static uint32_t flags;
static struct device *device;
static struct buffer *region;
static struct pair pair;

static void start(int access)
{
	uint8_t *memory = map_anonymous(LENGTH);

	device = device_open();
	pair = pair_new(device, IBV_QPT_RC);
	region = buffer_at_iova(register_memory(device, paging, memory, LENGTH, access),
				(uintptr_t)memory);
}

static int advise(enum ibv_advise_mr_advice advice, struct ibv_sge range)
{
	return ibv_advise_mr(device->pd, advice, flags, &range, 1);
}

static void check_resident(uint64_t pages)
{
	if (!flags)
		WAIT_FOR(key_info(device, region->mr->lkey).resident >= pages);
	CHECK_EQ(key_info(device, region->mr->lkey).resident, pages);
}

static void for_writing(void)
{
	uint64_t faults, prefetched;

	start(ACCESS_ALL);
	faults = counter(device, "page_faults");
	prefetched = counter(device, "page_prefetch");
	CHECK_OK(advise(FOR_WRITE, local_at(region, 1, LENGTH - 2)));
	check_resident(PAGES);
	WAIT_FOR(counter(device, "page_prefetch") - prefetched == PAGES);

	device_writes(pair, region, 0, LENGTH, 1);
	CHECK_PATTERN(region->data, LENGTH, 1);
	CHECK_EQ(counter(device, "page_faults"), faults);
}

static void for_reading(void)
{
	uint64_t faults;

	start(IBV_ACCESS_REMOTE_READ);
	pattern_fill(region->data, LENGTH / 2, 1);
	CHECK_SYS(mprotect(region->data, LENGTH, PROT_READ));
	faults = counter(device, "page_faults");
	CHECK_OK(advise(FOR_READ, local_at(region, 0, LENGTH)));
	check_resident(PAGES);

	device_reads(pair, region, 0, LENGTH / 2, 1);
	device_reads(pair, region, LENGTH / 2, LENGTH / 2, 0);
	CHECK_EQ(counter(device, "page_faults"), faults);
}

static void without_faulting(void)
{
	uint64_t faults;

	start(ACCESS_ALL);
	pattern_fill(region->data + 100 * PAGE, 10 * PAGE, 1);
	pattern_fill(region->data + 550 * PAGE, 10 * PAGE, 2);
	faults = counter(device, "page_faults");
	CHECK_OK(advise(NO_FAULT, local_at(region, 0, LENGTH)));
	check_resident(20);
	CHECK_EQ(pages_in_core(region->data, LENGTH), 20);

	device_reads(pair, region, 550 * PAGE, 10 * PAGE, 2);
	CHECK_EQ(counter(device, "page_faults"), faults);
}

static void several_ranges(void)
{
	struct ibv_sge ranges[3];

	start(ACCESS_ALL);
	for (int i = 0; i < 3; i++)
		ranges[i] = local_at(region, i * 200 * PAGE + PAGE - 1, 2);
	CHECK_OK(ibv_advise_mr(device->pd, FOR_WRITE, flags, ranges, 3));
	check_resident(6);
}

static void errors(void)
{
	struct ibv_sge range, unknown;

	start(IBV_ACCESS_REMOTE_READ);
	range = local_at(region, 0, PAGE);
	unknown = range;
	unknown.lkey ^= 1;
	CHECK_EQ(advise(FOR_READ, unknown), ENOENT);
	CHECK_EQ(advise(FOR_WRITE, range), EPERM);
	CHECK_EQ(ibv_advise_mr(device_with_new_pd(device)->pd, FOR_READ, flags, &range, 1), EPERM);
	CHECK_EQ(advise(FOR_READ, local_at(region, LENGTH - 1, 2)), EFAULT);
	CHECK_EQ(advise(FOR_READ, local_at(region, -1, 2)), EFAULT);
	CHECK_EQ(advise(FOR_READ, local_at(buffer_new(device, PINNED, PAGE), 0, PAGE)), EINVAL);
	CHECK_EQ(advise(NO_FAULT + 1, range), EOPNOTSUPP);
	check_resident(0);

	CHECK_SYS(mprotect(region->data, PAGE, PROT_NONE));
	CHECK_EQ(advise(FOR_READ, range), flags ? EFAULT : 0);
}

static void asynchronous_does_not_wait(void)
{
	struct stall stall;

	start(ACCESS_ALL);
	stall = stall_begin(region->data, LENGTH);
	CHECK_OK(advise(FOR_WRITE, local_at(region, 0, LENGTH)));
	stall_wait(&stall);
	CHECK_OK(ibv_dereg_mr(region->mr));
	stall_release(&stall, 1);
	CHECK_PATTERN(region->data, LENGTH, 1);
}

int main(void)
{
	for (int wait = 1; wait >= 0; wait--) {
		const char *how = wait ? "synchronous" : "asynchronous";

		flags = wait ? FLUSH : 0;
		for (paging = ODP; paging <= IMPLICIT; paging++) {
			const char *name = paging_names[paging];

			ktap_run(for_writing, "%s, %s: for writing", how, name);
			ktap_run(for_reading, "%s, %s: for reading read-only memory", how, name);
			ktap_run(without_faulting, "%s, %s: only what is present", how, name);
			ktap_run(several_ranges, "%s, %s: several ranges", how, name);
		}
		paging = ODP;
		ktap_run(errors, "%s: bad keys, rights and ranges", how);
	}
	ktap_run(asynchronous_does_not_wait, "neither the call nor deregistration waits for it");
	return ktap_done();
}
