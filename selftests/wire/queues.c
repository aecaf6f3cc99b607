// SPDX-License-Identifier: GPL-2.0
/* A device with a transmit queue for each CPU, chosen by XPS, as real cards have. */
#include "cable.h"

enum { QUEUES = 2 };

static struct device *left, *right;

static void make_queues(void)
{
	shell("ip netns exec right sh -ec 'ethtool -L right rx 2 tx 2\n"
	      "for queue in 0 1; do echo 2 >/sys/class/net/right/queues/rx-$queue/rps_cpus; done'");
	shell("ip netns exec left sh -ec 'ethtool -L left rx 2 tx 2\n"
	      "tc qdisc add dev left root handle 1: mq\n"
	      "for queue in 0 1; do\n"
	      "	tc qdisc add dev left parent 1:$((queue + 1)) netem rate 100mbit\n"
	      "	echo $((1 << queue)) >/sys/class/net/left/queues/tx-$queue/xps_cpus\n"
	      "done'");
}

static long long bytes_through(int queue)
{
	shell("tc -n left -s qdisc show dev left parent 1:%d | awk '/Sent/ { print $2 }' >/tmp/number",
	      queue + 1);
	return read_number("/tmp/number");
}

static void open_both(void)
{
	run_on_cpu(1);
	left = side_open(LEFT, false);
	right = side_open(RIGHT, false);
}

/* Posts each message from the other CPU while the ones before it still wait in their queue. */
static void check_in_order(enum ibv_qp_type type, enum ibv_wr_opcode opcode, size_t length, int count)
{
	struct qp_options options = qp_defaults(type);
	long long before[QUEUES], least = count * length;
	struct buffer *from, *to;
	uint64_t gaps;
	struct pair pair;

	open_both();
	pair = pair_between(left, right, &options);
	from = buffer_new(left, PINNED, length);
	to = buffer_new(right, PINNED, length);
	buffer_fill(from, 1);
	gaps = counter(right, "out_of_seq_request");
	for (int queue = 0; queue < QUEUES; queue++)
		before[queue] = bytes_through(queue);

	for (int i = 0; i < count; i++) {
		run_on_cpu(i % 2);
		post_recv(pair.b, i, local_at(to, 0, length));
		post_send(pair.a, i, opcode, local_at(from, 0, length), remote_at(to, 0));
	}
	for (int i = 0; i < count; i++) {
		EXPECT_OK(pair.a->send_cq, i);
		CHECK_EQ(EXPECT_OK(pair.b->recv_cq, i).byte_len, length);
	}
	check_buffer(to, 1);
	CHECK_EQ(counter(right, "out_of_seq_request"), gaps);
	for (int queue = 0; queue < QUEUES; queue++) {
		long long bytes = bytes_through(queue) - before[queue];

		least = bytes < least ? bytes : least;
	}
	/* The other queue has seen nothing but the odd multicast report. */
	CHECK_LE(least, PAGE);
}

static void long_uc_messages(void)
{
	check_in_order(IBV_QPT_UC, IBV_WR_SEND, 6 * MIB, long_form() ? 5 : 2);
}

static void rc_writes(void)
{
	check_in_order(IBV_QPT_RC, IBV_WR_RDMA_WRITE_WITH_IMM, MIB, long_form() ? 32 : 6);
}

static void flows_spread(void)
{
	struct qp_options options = qp_defaults(IBV_QPT_RC);
	struct buffer *from, *to;
	long long before[QUEUES];

	open_both();
	from = buffer_new(left, PINNED, 4 * PAGE);
	to = buffer_new(right, PINNED, 4 * PAGE);
	for (int queue = 0; queue < QUEUES; queue++)
		before[queue] = bytes_through(queue);
	for (int i = 0; i < 32; i++)
		move_bytes(pair_between(left, right, &options), IBV_WR_RDMA_WRITE, to, 0, from, 0, 4 * PAGE);
	for (int queue = 0; queue < QUEUES; queue++)
		CHECK_GE(bytes_through(queue) - before[queue], 4 * PAGE);
}

int main(void)
{
	cable_create("ferrule", "ferrule");
	make_queues();
	ktap_run(long_uc_messages, "long UC messages from two CPUs all arrive");
	ktap_run(rc_writes, "RC WRITEs from two CPUs arrive in sequence");
	ktap_run(flows_spread, "many QPs on one CPU use both queues");
	cable_destroy();
	return ktap_done();
}
