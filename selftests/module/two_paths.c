// SPDX-License-Identifier: GPL-2.0
/* local_copy may change between the connecting of two QPs, which then send by different paths. */
#include "selftest.h"

enum { SIZE = 5 * PAGE + 1 };

static void set_local_copy(const char *value)
{
	write_text(value, "/proc/sys/net/ferrule/%s/local_copy", device_name());
}

static void each_end_keeps_its_path(void)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ
	};
	struct device *device = device_open();
	struct qp_options options = qp_defaults(IBV_QPT_RC);
	struct endpoint *local = endpoint_create(device, &options);
	struct endpoint *wire = endpoint_create(device, &options);
	const struct pair pairs[] = { { local, wire }, { wire, local } };
	struct buffer *from = buffer_new(device, PINNED, SIZE);
	struct buffer *to = buffer_new(device, PINNED, SIZE);

	endpoint_connect(local, endpoint_address(wire));
	set_local_copy("0");
	endpoint_connect(wire, endpoint_address(local));
	set_local_copy("1");

	for (size_t i = 0; i < 2 * ARRAY_SIZE(opcodes); i++) {
		long long before = counter(device, "local_messages");
		struct pair pair = pairs[i % 2];

		ktap_context("%s, local %d", opcode_name(opcodes[i / 2]), pair.a == local);
		buffer_fill(from, i + 1);
		move_bytes(pair, opcodes[i / 2], to, 0, from, 0, SIZE);
		check_buffer(to, i + 1);
		CHECK_EQ(counter(device, "local_messages") - before, pair.a == local);
	}
}

int main(void)
{
	ktap_run(each_end_keeps_its_path, "each end keeps its path");
	return ktap_done();
}
