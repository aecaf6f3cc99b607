// SPDX-License-Identifier: GPL-2.0
/*
 * libferrule across veth: every operation with a program on the stock provider,
 * and every XRC operation on a clean link and on one that loses, reorders,
 * duplicates and corrupts packets.
 *
 * ferrule-run: provider=ferrule
 */
#include "traffic.h"

#define IMPAIRMENTS "loss 10% duplicate 5% corrupt 3% delay 300us reorder 20%"

static enum side requester;
static bool lossy;

static void with_the_stock_provider(void)
{
	struct device *a = side_open(requester, false), *b = side_open(!requester, false);

	CHECK_NE(a->attr.orig_attr.vendor_part_id, b->attr.orig_attr.vendor_part_id);
	for (size_t i = 0; i < OPERATIONS; i++) {
		struct qp_options options = traffic_options(operations[i].type);

		check_operation(pair_between(a, b, &options), operations[i].opcode, 20);
	}
}

static void stock_link_has_no_xrc(void)
{
	struct device *device = side_open(RIGHT, false);

	CHECK(!(device->attr.orig_attr.device_cap_flags & IBV_DEVICE_XRC));
	CHECK(!device->attr.max_dm_size && !device->attr.xrc_odp_caps);
	CHECK(side_open(LEFT, false)->attr.orig_attr.device_cap_flags & IBV_DEVICE_XRC);
}

static void xrc(void)
{
	struct device *a = side_open(LEFT, lossy), *b = side_open(RIGHT, lossy);
	struct qp_options options = traffic_options(IBV_QPT_XRC_SEND);
	uint64_t repeated = counter(b, "duplicate_request");

	options.mtu = IBV_MTU_1024;
	options.timeout = debug_kernel() ? 15 : 14;
	/* A target has no send queue with which to bind a window that a SEND could invalidate. */
	for (size_t i = 0; operations[i].type == IBV_QPT_RC; i++)
		if (operations[i].opcode != IBV_WR_SEND_WITH_INV)
			check_operation(pair_between(a, b, &options), operations[i].opcode, 40);
	CHECK(!lossy || counter(b, "duplicate_request") != repeated);
}

int main(void)
{
	ktap_time_limit = 200;
	cable_create("ferrule_native", "ferrule");
	for (requester = LEFT; requester < SIDES; requester++)
		ktap_run(with_the_stock_provider, "every operation %s the stock provider",
			 requester == LEFT ? "to" : "from");
	ktap_run(stock_link_has_no_xrc, "only libferrule's link advertises what needs libferrule");
	cable_destroy();

	cable_create("ferrule_native", "ferrule_native");
	ktap_run(xrc, "every XRC operation over IPv4");
	shell("for side in left right; do tc -n $side qdisc add dev $side root netem %s; done",
	      IMPAIRMENTS);
	lossy = true;
	ktap_run(xrc, "every XRC operation over IPv6, on a bad link");
	cable_destroy();
	return ktap_done();
}
