// SPDX-License-Identifier: GPL-2.0
/*
 * Every buggy program in lib/ gets its finding and no other, and its corrected twin gets none.
 *
 * The long form runs each 20 times at each size.
 *
 * ferrule-run: module="check=1" timeout=3600
 * ferrule-run: module="check=1 local_copy=0" timeout=3600
 */
#include "scene.h"

static const uint32_t sizes[] = { 64, 4 * KIB, MIB };
static const struct program *program;

static void run_once(struct device *device, uint32_t size, bool bug)
{
	struct scene scene = scene_new(device, program->type, size, bug);

	clear_findings();
	program->run(&scene);
	scene_free(&scene);
	if (bug)
		expect_finding(&scene, program->rule);
	else
		expect_no_finding();
}

static void bug_and_twin(void)
{
	struct device *device = device_open();

	for (size_t i = 0; i < (program->sizeless ? 1 : ARRAY_SIZE(sizes)); i++) {
		for (int run = 0; run < (long_form() ? 40 : 2); run++) {
			bool bug = run % 2 == 0;

			ktap_context("%s, %u bytes, run %d", bug ? "bug" : "twin", sizes[i], run / 2);
			run_once(device, sizes[i], bug);
		}
	}
}

int main(void)
{
	const struct program *lists[] = {
		buffer_programs, memory_programs, queue_programs, vendor_programs,
	};

	if (long_form())
		ktap_time_limit = 900;
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		for (program = lists[i]; program->name; program++)
			ktap_run(bug_and_twin, "%s: %s", program->rule, program->name);
	return ktap_done();
}
