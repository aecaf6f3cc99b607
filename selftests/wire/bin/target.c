// SPDX-License-Identifier: GPL-2.0
/*
 * An RC QP of left0 for a scripted peer to talk to. Prints its number, its first
 * PSN, and the address and key of two pages, and then waits to be killed. One
 * receive is posted, for the second page.
 *
 * Usage: target LEFT_ADDRESS PEER_ADDRESS PEER_QPN
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cable.h"

int main(int argc, char **argv)
{
	struct qp_options options = qp_defaults(IBV_QPT_RC);
	struct device *device = device_open_named("left0");
	struct buffer *buffer = buffer_new(device, PINNED, 2 * PAGE);
	struct endpoint *endpoint;

	CHECK_EQ(argc, 4);
	device_use_address(device, argv[1]);
	options.mtu = IBV_MTU_1024;
	endpoint = endpoint_create(device, &options);
	endpoint_connect(endpoint, (struct qp_address){
		.gid = gid_of(argv[2]), .qpn = atoi(argv[3]), .psn = options.psn
	});
	post_recv(endpoint, 0, local_at(buffer, PAGE, PAGE));
	printf("%u %u %lu %u\n", endpoint->qp->qp_num, options.psn, (uintptr_t)buffer->data, buffer->mr->rkey);
	fflush(stdout);
	return pause();
}
