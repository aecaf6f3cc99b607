// SPDX-License-Identifier: GPL-2.0
/*
 * Traffic while the network under a link changes: VLANs, addresses, routes,
 * the MTU, the carrier, more links, and devices and namespaces that go away.
 *
 * ferrule-run: module="local_copy=0"
 */
#include <string.h>

#include "traffic.h"

static struct device *left, *right;

static void open_both(void)
{
	left = side_open(LEFT, false);
	right = side_open(RIGHT, false);
}

static void check_addresses(const char *left_address, const char *right_address)
{
	device_use_address(left, left_address);
	device_use_address(right, right_address);
	check_reachable(left, right);
	check_reachable(right, left);
}

static struct pair connect_with_timeout(uint8_t timeout)
{
	struct qp_options options = traffic_options(IBV_QPT_RC);

	options.timeout = timeout;
	return pair_between(left, right, &options);
}

static long long netdev_number(enum side side, const char *netdev, const char *file)
{
	shell("ip netns exec %s cat /sys/class/net/%s/%s >/tmp/number", side_names[side], netdev, file);
	return read_number("/tmp/number");
}

static struct ibv_port_attr port_of(struct device *device)
{
	struct ibv_port_attr port;

	CHECK_OK(ibv_query_port(device->context, PORT, &port));
	return port;
}

/* Neighbour discovery needs a link-local address, and the automatic one takes seconds. */
static void tagged_traffic(void)
{
	open_both();
	for (enum side side = LEFT; side < SIDES; side++)
		side_ip(side, "link add link %s name tagged up type vlan id 7\n"
			"address add 203.0.113.%d/24 dev tagged\n"
			"address add 2001:db8:7::%d/64 dev tagged nodad\n"
			"address add fe80::%d/64 dev tagged nodad",
			side_names[side], side + 1, side + 1, side + 1);
	check_addresses("203.0.113.1", "203.0.113.2");
	check_addresses("2001:db8:7::1", "2001:db8:7::2");
	CHECK_GE(netdev_number(RIGHT, "tagged", "statistics/rx_bytes"), 4 * 40 * PAGE);

	/* The routes through it are still cached, and must not hold it. */
	side_ip(LEFT, "link delete tagged");
	WAIT_FOR(gid_index_of(left, "203.0.113.1") < 0);
	check_addresses(side_ipv4[LEFT], side_ipv4[RIGHT]);
}

static void link_local(void)
{
	open_both();
	for (enum side side = LEFT; side < SIDES; side++)
		side_ip(side, "address add fe80::%d/64 dev %s nodad", side + 1, side_names[side]);
	check_addresses("fe80::1", "fe80::2");
}

static void address_change(void)
{
	struct pair old;

	open_both();
	old = connect_with_timeout(17);
	check_operation(old, IBV_WR_SEND, 3);
	side_ip(LEFT, "address add 198.51.100.9/24 dev left");
	check_addresses("198.51.100.9", side_ipv4[RIGHT]);
	side_ip(LEFT, "address delete 198.51.100.9/24 dev left");
	WAIT_FOR(gid_index_of(left, "198.51.100.9") < 0);
	check_operation(old, IBV_WR_SEND, 3);
}

/* The WRITE is lost for as long as the first commands hold, and arrives after the second. */
static void check_outage(struct pair pair, const char *begin, const char *end)
{
	struct buffer *from = buffer_new(left, PINNED, 9 * PAGE), *to = buffer_new(right, PINNED, 9 * PAGE);
	uint64_t errors = counter(left, "send_err");

	check_operation(pair, IBV_WR_RDMA_WRITE, 3);
	buffer_fill(from, 1);
	side_ip(LEFT, "%s", begin);
	post_send(pair.a, 1, IBV_WR_RDMA_WRITE, local_at(from, 0, from->length), remote_at(to, 0));
	WAIT_FOR(counter(left, "send_err") > errors);
	check_buffer(to, 0);
	side_ip(LEFT, "%s", end);
	EXPECT_OK(pair.a->send_cq, 1);
	check_buffer(to, 1);
}

static void route_change(void)
{
	left = side_open(LEFT, true);
	right = side_open(RIGHT, true);
	check_outage(connect_with_timeout(18), "route delete 2001:db8::/64 dev left",
		     "route add 2001:db8::/64 dev left");
}

static void mtu_change(void)
{
	open_both();
	CHECK_EQ(port_of(left).active_mtu, IBV_MTU_4096);
	side_ip(LEFT, "link set left mtu 1500");
	side_ip(RIGHT, "link set right mtu 1500");
	WAIT_FOR(port_of(left).active_mtu == IBV_MTU_1024);
	left->mtu = right->mtu = IBV_MTU_1024;
	check_reachable(left, right);

	side_ip(LEFT, "link set left mtu 9000");
	side_ip(RIGHT, "link set right mtu 9000");
	WAIT_FOR(port_of(left).active_mtu == IBV_MTU_4096);
	left->mtu = right->mtu = IBV_MTU_4096;
	check_reachable(left, right);
}

/* The active MTU leaves room for the longest headers: IPv6, and a WRITE with immediate data. */
static void tight_mtu(void)
{
	struct qp_options options = traffic_options(IBV_QPT_RC);
	const int needed = 40 + 8 + 12 + 16 + 4 + 2048 + 4;

	for (int mtu = needed - 1; mtu <= needed + 64; mtu += 65) {
		side_ip(LEFT, "link set left mtu %d", mtu);
		left = side_open(LEFT, true);
		right = side_open(RIGHT, true);
		CHECK_EQ(left->mtu, mtu < needed ? IBV_MTU_1024 : IBV_MTU_2048);
		options.mtu = left->mtu;
		check_operation(pair_between(left, right, &options), IBV_WR_RDMA_WRITE_WITH_IMM, 3);
	}
}

static void await_event(struct device *device, enum ibv_event_type type)
{
	struct ibv_async_event event;

	do {
		CHECK_OK(ibv_get_async_event(device->context, &event));
		ibv_ack_async_event(&event);
	} while (event.event_type != type);
}

static void down_and_up(void)
{
	uint64_t downed;

	open_both();
	downed = counter(left, "link_downed");
	check_outage(connect_with_timeout(18), "link set left down", "link set left up");
	await_event(left, IBV_EVENT_PORT_ERR);
	await_event(left, IBV_EVENT_PORT_ACTIVE);
	CHECK_EQ(port_of(left).state, IBV_PORT_ACTIVE);
	CHECK_EQ(counter(left, "link_downed") - downed, 1);

	side_ip(RIGHT, "link set right down");
	await_event(left, IBV_EVENT_PORT_ERR);
	CHECK_EQ(port_of(left).state, IBV_PORT_DOWN);
}

static void counters(void)
{
	static const char *const names[] = { "sent_pkts", "sent_bytes", "rcvd_pkts", "rcvd_bytes" };
	/* Each packet has a BTH and an ICRC, and the last one three bytes of padding. */
	const uint64_t moved[] = { 21, 20 * PAGE + 4 + 21 * 16 };
	struct qp_options options = qp_defaults(IBV_QPT_UC);
	struct buffer *from, *to;
	struct pair pair;

	open_both();
	pair = pair_between(left, right, &options);
	from = buffer_new(left, PINNED, 21 * PAGE);
	to = buffer_new(right, PINNED, 21 * PAGE);
	move_bytes(pair, IBV_WR_SEND, to, 0, from, 0, 20 * PAGE + 1);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		ktap_context("%s", names[i]);
		WAIT_FOR(counter(i < 2 ? left : right, names[i]) == moved[i % 2]);
		CHECK_EQ(counter(i < 2 ? right : left, names[i]), 0);
	}
	/* Those packets crossed the veth pair in GSO batches. */
	CHECK_LE(netdev_number(RIGHT, "right", "statistics/rx_packets"), 20);
}

/* The loopback interface of these namespaces is down. */
static void own_address(void)
{
	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		struct path_mark mark;

		left = side_open(LEFT, ipv6);
		mark = path_mark(left);
		check_reachable(left, left);
		check_path(left, mark);
	}
}

static void two_links(void)
{
	struct device *near, *far;
	uint64_t received;

	open_both();
	side_ip(LEFT, "link add near mtu 9000 up type veth peer name far mtu 9000\n"
		"link set far up\n"
		"address add fe80::1/64 dev near nodad\naddress add fe80::2/64 dev far nodad\n"
		"address add 203.0.113.1/24 dev near\naddress add 2001:db8:1::1/64 dev near nodad\n"
		"address add 203.0.113.2/24 dev far\naddress add 2001:db8:1::2/64 dev far nodad");
	shell("ip netns exec left sh -ec 'sysctl -qw net.ipv4.conf.all.accept_local=1\n"
	      "rdma link add near0 type ferrule netdev near\n"
	      "rdma link add far0 type ferrule netdev far'");
	near = device_open_named("near0");
	far = device_open_named("far0");
	received = counter(left, "rcvd_pkts");
	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		long long before = netdev_number(LEFT, "far", "statistics/rx_bytes");

		device_use_address(near, ipv6 ? "2001:db8:1::1" : "203.0.113.1");
		device_use_address(far, ipv6 ? "2001:db8:1::2" : "203.0.113.2");
		check_reachable(near, far);
		CHECK_GE(netdev_number(LEFT, "far", "statistics/rx_bytes") - before, 40 * PAGE);
	}
	CHECK_EQ(counter(left, "rcvd_pkts"), received);

	/* The port stays bound for the link that remains. */
	side_ip(LEFT, "link delete near");
	WAIT_FOR(!device_exists("near0") && !device_exists("far0"));
	check_reachable(right, left);
}

/* Runs a command that takes the left link away while WRITEs flow both ways. */
static void vanish(const char *command)
{
	struct buffer *near, *far;
	struct pair pair;
	struct ibv_wc wc;

	open_both();
	pair = connect_with_timeout(12);
	near = buffer_new(left, PINNED, 4 * MIB);
	far = buffer_new(right, PINNED, 4 * MIB);
	for (int i = 0; i < 32; i++) {
		post_send(pair.a, i, IBV_WR_RDMA_WRITE, local_at(near, 0, 4 * MIB), remote_at(far, 0));
		post_send(pair.b, i, IBV_WR_RDMA_WRITE, local_at(far, 0, 4 * MIB), remote_at(near, 0));
	}
	shell("%s", command);
	WAIT_FOR(!device_exists("left0"));
	await_event(left, IBV_EVENT_DEVICE_FATAL);
	if (!device_exists("right0") || strstr(command, "delete"))
		return;
	/* The survivor's requests end, one way or the other, and its next one fails. */
	for (int i = 0; i < 32; i++)
		CHECK(poll_within(pair.b->send_cq, patience_ms(), &wc));
	CHECK_NE(transfer(pair.b, IBV_WR_RDMA_WRITE, local_at(far, 0, 8), remote_at(near, 0)),
		 IBV_WC_SUCCESS);
}

static void namespace_deleted(void)
{
	vanish("ip netns delete left");
}

static void device_moved(void)
{
	vanish("ip -n left link set left netns right");
	/* With its last link, the namespace has given the port back. */
	shell("! ip netns exec left ss -Hlun | grep :4791");
}

/* A case may leave its cable in any state, so each gets a new one. */
static void run(void (*test)(void), const char *peer, const char *name)
{
	cable_create("ferrule", peer);
	ktap_run(test, "%s", name);
	cable_destroy();
}

int main(void)
{
	run(tagged_traffic, "rxe", "a VLAN, with rxe");
	run(tagged_traffic, "ferrule", "a VLAN, between two links");
	run(link_local, "rxe", "link-local addresses");
	run(address_change, "rxe", "an address comes and goes");
	run(route_change, "ferrule", "a cached route follows the routing table");
	run(mtu_change, "rxe", "the MTU changes");
	run(tight_mtu, "rxe", "the longest packet fits the MTU");
	run(down_and_up, "ferrule", "a connection survives link down and up");
	run(counters, "ferrule", "the port counts packets and bytes");
	run(own_address, NULL, "a link reaches its own addresses with lo down");
	run(two_links, "ferrule", "several links share a namespace");
	run(namespace_deleted, "ferrule", "the namespace is deleted under traffic");
	run(device_moved, "ferrule", "the network device moves under traffic");
	return ktap_done();
}
