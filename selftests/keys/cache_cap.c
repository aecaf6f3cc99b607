// SPDX-License-Identifier: GPL-2.0
/*
 * The cache keeps no more idle keys than key_cache_max.
 *
 * ferrule-run: module="key_cache_max=50"
 */
#include "keys.h"
#include "mapping.h"
#include "pools.h"
#include "selftest.h"

enum { BURST = 200 };

static void keeps_the_cap(void)
{
	long cap = module_parameter("key_cache_max");
	uint8_t *memory = map_anonymous(BURST * PAGE);
	struct device *device = device_open();
	struct ibv_mr *regions[BURST];
	uint64_t evictions, hits;

	CHECK_LE(cap, BURST / 2);
	pools_empty();
	for (int round = 0; round < 2; round++) {
		hits = counter(device, "key_cache_hits");
		evictions = counter(device, "key_cache_evictions");
		for (int i = 0; i < BURST; i++)
			regions[i] = register_memory(device, PINNED, memory + i * PAGE, PAGE,
						     ACCESS_ALL);
		for (int i = 0; i < BURST; i++)
			CHECK_OK(ibv_dereg_mr(regions[i]));

		CHECK_EQ(pools_show("").idle, cap);
		CHECK_EQ(counter(device, "key_cache_evictions") - evictions, BURST - cap);
		CHECK_EQ(counter(device, "key_cache_hits") - hits, round ? cap : 0);
	}
}

int main(void)
{
	ktap_run(keeps_the_cap, "keys released past the cap are destroyed");
	return ktap_done();
}
