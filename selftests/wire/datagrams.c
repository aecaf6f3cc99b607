// SPDX-License-Identifier: GPL-2.0
/* UD across the wire: the GRH, multicast, a sender that is faster than its link, and dead peers. */
#include <stdio.h>
#include <string.h>

#include "cable.h"

enum { LENGTH = 101, HOP_LIMIT = 9, TRAFFIC_CLASS = 0x68 };

static bool ipv6;
static enum side sender;

static void check_grh(const uint8_t *grh, union ibv_gid from, union ibv_gid to)
{
	/* The BTH, the DETH, the padding and the ICRC. */
	const size_t udp_length = 8 + 12 + 8 + LENGTH + 3 + 4;
	size_t skipped = ipv6 ? 0 : 12;
	uint32_t sum = 0;

	CHECK_SAME(grh + (ipv6 ? 8 : 32), from.raw + skipped, 16 - skipped);
	CHECK_SAME(grh + (ipv6 ? 24 : 36), to.raw + skipped, 16 - skipped);
	CHECK_EQ(grh[ipv6 ? 7 : 28], HOP_LIMIT);
	if (ipv6) {
		CHECK_EQ((grh[0] << 8 | grh[1]) >> 4, 0x600 | TRAFFIC_CLASS);
		CHECK_EQ(grh[4] << 8 | grh[5], udp_length);
		return;
	}
	CHECK_EQ(grh[20] << 8 | grh[21], 0x4500 | TRAFFIC_CLASS);
	CHECK_EQ(grh[22] << 8 | grh[23], 20 + udp_length);
	for (int i = 20; i < GRH_LENGTH; i += 2)
		sum += grh[i] << 8 | grh[i + 1];
	CHECK_EQ(sum % 0xffff, 0);
}

static struct pair datagram_pair(struct device *a, struct device *b)
{
	struct qp_options options = qp_defaults(IBV_QPT_UD);

	options.hop_limit = HOP_LIMIT;
	options.traffic_class = TRAFFIC_CLASS;
	return pair_between(a, b, &options);
}

static void send_pattern(struct endpoint *endpoint)
{
	struct buffer *from = buffer_new(endpoint->device, PINNED, LENGTH);

	buffer_fill(from, 1);
	CHECK_EQ(transfer(endpoint, IBV_WR_SEND, local_at(from, 0, LENGTH), NO_REMOTE), IBV_WC_SUCCESS);
}

static struct buffer *await_datagram(struct endpoint *endpoint)
{
	struct buffer *to = buffer_new(endpoint->device, PINNED, GRH_LENGTH + LENGTH);

	post_recv(endpoint, 0, local_at(to, 0, to->length));
	return to;
}

static void check_datagram(struct endpoint *endpoint, struct buffer *to, union ibv_gid source,
			   union ibv_gid dest)
{
	CHECK(EXPECT_OK(endpoint->recv_cq, 0).wc_flags & IBV_WC_GRH);
	check_grh(to->data, source, dest);
	CHECK_PATTERN(to->data + GRH_LENGTH, LENGTH, 1);
}

static void grh(void)
{
	struct pair pair = datagram_pair(side_open(sender, ipv6), side_open(!sender, ipv6));
	struct buffer *to = await_datagram(pair.b);

	send_pattern(pair.a);
	check_datagram(pair.b, to, pair.a->device->gid, pair.b->device->gid);
}

static void multicast(void)
{
	union ibv_gid group = gid_of(ipv6 ? "ff0e::db8:1" : "233.252.0.1");
	struct device *left = side_open(LEFT, ipv6), *right = side_open(RIGHT, ipv6);
	struct pair pair = datagram_pair(left, right), others = datagram_pair(left, right);
	struct endpoint *members[] = { others.a, others.b, pair.b };
	struct ibv_ah_attr path = endpoint_path(pair.a, group);
	struct buffer *buffers[ARRAY_SIZE(members)];

	pair.a->ah = CHECK_PTR(ibv_create_ah(left->pd, &path));
	pair.a->peer.qpn = 0xffffff;
	/* Sent before anyone joins, so that a route which remembers that would show. */
	send_pattern(pair.a);
	sleep_ms(20);
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		CHECK_OK(ibv_attach_mcast(members[i]->qp, &group, 0));
		buffers[i] = await_datagram(members[i]);
	}
	send_pattern(pair.a);
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		ktap_context("member %zu", i);
		check_datagram(members[i], buffers[i], left->gid, group);
		buffers[i] = await_datagram(members[i]);
		EXPECT_IDLE(members[i]->recv_cq);
	}

	/* One member's leaving does not take the group from its neighbour. */
	CHECK_OK(ibv_detach_mcast(others.b->qp, &group, 0));
	send_pattern(pair.a);
	check_datagram(pair.b, buffers[2], left->gid, group);
	EXPECT_IDLE(others.b->recv_cq);
	CHECK_OK(ibv_detach_mcast(pair.b->qp, &group, 0));
	shell("! ip -n right maddress | grep -e ff0e::db8:1 -e 233.252.0.1");
}

/*
 * Packets pile up behind a neighbour that does not answer. Its queue holds fewer
 * than are posted, and more than the send budget lets in.
 */
static void blocked_link(void)
{
	enum { COUNT = 500 };
	struct qp_options options = qp_defaults(IBV_QPT_UD);
	struct buffer *from, *to;
	struct pair pair;

	options.cap.max_send_wr = options.cap.max_recv_wr = COUNT;
	pair = pair_between(side_open(LEFT, false), side_open(RIGHT, false), &options);
	from = buffer_new(pair.a->device, PINNED, PAGE);
	to = buffer_new(pair.b->device, PINNED, GRH_LENGTH + PAGE);
	shell("ip netns exec right sh -c 'echo 8 >/proc/sys/net/ipv4/conf/right/arp_ignore'");
	side_ip(LEFT, "ntable change name arp_cache dev left queue 500 retrans 60000\n"
		"neighbour delete %s dev left", side_ipv4[RIGHT]);
	for (int i = 0; i < COUNT; i++) {
		post_recv(pair.b, i, local_at(to, 0, to->length));
		post_send(pair.a, i, IBV_WR_SEND, local_at(from, 0, PAGE), NO_REMOTE);
	}
	EXPECT_IDLE(pair.b->recv_cq);

	/* Nobody listens, and the refusal shows that QP1 still sends to other neighbours. */
	shell("ip netns exec left timeout %u rping -c -C 1 -a %s 2>&1 | grep -q REJECTED",
	      patience_ms() / 1000, side_ipv6[RIGHT]);

	side_ip(LEFT, "neighbour replace %s lladdr %s dev left", side_ipv4[RIGHT], side_macs[RIGHT]);
	for (int i = 0; i < COUNT; i++)
		EXPECT_OK(pair.b->recv_cq, i);
}

/* Together, the kernel keeps more for these neighbours than the send budget, and for minutes. */
static void dead_peers(void)
{
	enum { DEAD = 4, COUNT = 200 };
	struct pair live = datagram_pair(side_open(LEFT, ipv6), side_open(RIGHT, ipv6));
	struct buffer *from = buffer_new(live.a->device, PINNED, PAGE), *to = await_datagram(live.b);
	struct endpoint *talker = datagram_pair(live.a->device, live.b->device).a;

	side_ip(LEFT, "ntable change name %s_cache dev left retrans 60000", ipv6 ? "ndisc" : "arp");
	for (int i = 0; i < DEAD; i++) {
		struct ibv_ah_attr path;
		char address[32];

		snprintf(address, sizeof(address), "%s%d", ipv6 ? "2001:db8::" : "198.51.100.", 11 + i);
		path = endpoint_path(talker, gid_of(address));
		side_ip(LEFT, "neighbour add %s lladdr %s dev left", address, side_macs[RIGHT]);
		talker->ah = CHECK_PTR(ibv_create_ah(talker->device->pd, &path));
		side_ip(LEFT, "neighbour delete %s dev left", address);
		for (int sent = 0; sent < COUNT; sent++)
			CHECK_EQ(transfer(talker, IBV_WR_SEND, local_at(from, 0, PAGE), NO_REMOTE),
				 IBV_WC_SUCCESS);
	}
	send_pattern(live.a);
	EXPECT_OK(live.b->recv_cq, 0);
	CHECK_PATTERN(to->data + GRH_LENGTH, LENGTH, 1);
}

/* A queue that holds fewer packets than are posted, and more than the send budget lets in. */
static void slow_link(void)
{
	enum { COUNT = 400 };
	struct qp_options options = qp_defaults(IBV_QPT_UD);
	struct buffer *from, *to;
	struct pair pair;

	options.cap.max_send_wr = options.cap.max_recv_wr = COUNT;
	pair = pair_between(side_open(LEFT, false), side_open(RIGHT, false), &options);
	from = buffer_new(pair.a->device, PINNED, PAGE);
	to = buffer_new(pair.b->device, PINNED, GRH_LENGTH + PAGE);
	shell("tc -n left qdisc add dev left root tbf rate 8mbit burst 10k limit 600k");
	for (int i = 0; i < COUNT; i++) {
		post_recv(pair.b, i, local_at(to, 0, to->length));
		post_send(pair.a, i, IBV_WR_SEND, local_at(from, 0, PAGE), NO_REMOTE);
	}
	for (int i = 0; i < COUNT; i++)
		EXPECT_OK(pair.b->recv_cq, i);
	shell("tc -n left qdisc delete dev left root");
}

int main(void)
{
	cable_create("ferrule", "rxe");
	/* For a unicast address, the RDMA core puts the route's hop limit into the GRH. */
	for (enum side side = LEFT; side < SIDES; side++)
		side_ip(side, "route add %2$s dev %1$s hoplimit %4$d\nroute add %3$s dev %1$s hoplimit %4$d",
			side_names[side], side_ipv4[!side], side_ipv6[!side], HOP_LIMIT);
	for (int i = 0; i < 4; i++) {
		sender = i / 2;
		ipv6 = i % 2;
		ktap_run(grh, "IPv%d: the GRH of a datagram %s rxe", ipv6 ? 6 : 4,
			 sender == LEFT ? "to" : "from");
	}
	cable_destroy();

	cable_create("ferrule", "ferrule");
	for (int i = 0; i < 2; i++) {
		ipv6 = i;
		ktap_run(multicast, "IPv%d: multicast reaches members on both links", ipv6 ? 6 : 4);
	}
	ktap_run(slow_link, "on a slow link datagrams wait and are not lost");
	ktap_run(blocked_link, "on a blocked link datagrams wait and are not lost, and QP1 goes on");
	cable_destroy();

	cable_create("ferrule", "ferrule");
	for (int i = 0; i < 2; i++) {
		ipv6 = i;
		ktap_run(dead_peers, "IPv%d: datagrams to dead peers hold up nobody", ipv6 ? 6 : 4);
	}
	cable_destroy();
	return ktap_done();
}
