// SPDX-License-Identifier: GPL-2.0
/*
 * Runs every operation from left0 to right0, for a capture to look at.
 *
 * Usage: exercise LEFT_ADDRESS RIGHT_ADDRESS TRAFFIC_CLASS FLOW_LABEL
 */
#include <stdlib.h>

#include "traffic.h"

static char **arguments;

static void connect_labelled(struct endpoint *endpoint, struct endpoint *peer, uint32_t label)
{
	struct ibv_qp_attr attr;
	int mask;

	endpoint->peer = endpoint_address(peer);
	endpoint_move(endpoint, IBV_QPS_INIT);
	mask = endpoint_step(endpoint, IBV_QPS_RTR, &attr);
	attr.ah_attr.grh.flow_label = label;
	CHECK_OK(ibv_modify_qp(endpoint->qp, &attr, mask));
	endpoint_move(endpoint, IBV_QPS_RTS);
	if (endpoint->options.type == IBV_QPT_UD)
		endpoint->ah = CHECK_PTR(ibv_create_ah(endpoint->device->pd, &attr.ah_attr));
}

static void exercise(void)
{
	struct device *left = device_open_named("left0"), *right = device_open_named("right0");

	device_use_address(left, arguments[1]);
	device_use_address(right, arguments[2]);
	for (size_t i = 0; i < OPERATIONS; i++) {
		struct qp_options options = traffic_options(operations[i].type);
		struct pair pair;

		options.mtu = IBV_MTU_1024;
		options.traffic_class = atoi(arguments[3]);
		pair = (struct pair){ endpoint_create(left, &options), endpoint_create(right, &options) };
		connect_labelled(pair.a, pair.b, atoi(arguments[4]));
		connect_labelled(pair.b, pair.a, atoi(arguments[4]));
		check_operation(pair, operations[i].opcode, 9);
	}
}

int main(int argc, char **argv)
{
	CHECK_EQ(argc, 5);
	arguments = argv;
	ktap_run(exercise, "every operation");
	return ktap_done();
}
