// SPDX-License-Identifier: GPL-2.0
/* Runs `rdma resource` on the key cache. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device.h"
#include "ktap.h"
#include "pools.h"

static long field(const char *line, const char *name)
{
	const char *at = strstr(line, name);

	return at ? strtol(at + strlen(name), NULL, 10) : 0;
}

struct pools pools_show(const char *filter)
{
	struct pools sum = {};
	char line[256];
	FILE *output;

	snprintf(line, sizeof(line), "rdma -d resource show frmr_pools dev %s %s", device_name(),
		 filter);
	output = CHECK_PTR(popen(line, "r"));
	while (fgets(line, sizeof(line), output)) {
		sum.idle += field(line, " queue ");
		sum.in_use += field(line, " in_use ");
		sum.pinned += field(line, " pinned ");
	}
	CHECK_EQ(pclose(output), 0);
	return sum;
}

void pools_set_aging(unsigned int seconds)
{
	shell("rdma resource set frmr_pools dev %s aging %u", device_name(), seconds);
}

void pools_empty(void)
{
	if (!pools_show("").idle)
		return;
	pools_set_aging(1);
	WAIT_FOR((sleep_ms(300), pools_show("").idle == 0));
	pools_set_aging(60);
}
