// SPDX-License-Identifier: GPL-2.0
/* The service level is the priority in the VLAN tag, whatever the VLAN device's egress map says. */
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <string.h>

#include "peer.h"
#include "traffic.h"

enum { VLAN = 7 };

static const char *const addresses[][SIDES] = {
	{ "203.0.113.1", "203.0.113.2" },
	{ "2001:db8:7::1", "2001:db8:7::2" },
};

static const struct variant {
	int service_level;
	bool ipv6;
	/* What the egress map makes of that level as a priority. */
	int mapped;
} variants[] = { { 3, false, 0 }, { 3, true, 0 }, { 7, false, 2 }, { 5, false, 5 }, { 0, false, 0 } }, *variant;

static int open_tap(void)
{
	struct sockaddr_ll address = { .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL) };
	int tap, on = 1, room = 8 * MIB;

	side_enter(RIGHT);
	address.sll_ifindex = if_nametoindex("right");
	tap = CHECK_SYS(socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, 0));
	CHECK_SYS(setsockopt(tap, SOL_PACKET, PACKET_AUXDATA, &on, sizeof(on)));
	CHECK_SYS(setsockopt(tap, SOL_PACKET, PACKET_IGNORE_OUTGOING, &on, sizeof(on)));
	CHECK_SYS(setsockopt(tap, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room)));
	CHECK_SYS(bind(tap, (struct sockaddr *)&address, sizeof(address)));
	return tap;
}

/* Checks the tag of every RoCEv2 frame that has arrived, and returns how many there were. */
static int check_tags(int tap)
{
	size_t udp = ETH_HLEN + (variant->ipv6 ? 40 : 20);

	for (int count = 0;;) {
		uint8_t frame[128] = {}, control[CMSG_SPACE(sizeof(struct tpacket_auxdata))];
		struct iovec part = { frame, sizeof(frame) };
		struct msghdr message = {
			.msg_iov = &part, .msg_iovlen = 1,
			.msg_control = control, .msg_controllen = sizeof(control),
		};
		struct tpacket_auxdata extra;

		if (recvmsg(tap, &message, 0) < 0)
			return count;
		if ((frame[udp + 2] << 8 | frame[udp + 3]) != ROCE_PORT)
			continue;
		memcpy(&extra, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(extra));
		CHECK_EQ(extra.tp_vlan_tci, variant->service_level << 13 | VLAN);
		count++;
	}
}

static void connect_at_level(struct endpoint *endpoint, struct endpoint *peer)
{
	struct ibv_qp_attr attr;
	int mask;

	endpoint->peer = endpoint_address(peer);
	endpoint_move(endpoint, IBV_QPS_INIT);
	mask = endpoint_step(endpoint, IBV_QPS_RTR, &attr);
	attr.ah_attr.sl = variant->service_level;
	CHECK_OK(ibv_modify_qp(endpoint->qp, &attr, mask));
	endpoint_move(endpoint, IBV_QPS_RTS);
	if (endpoint->options.type == IBV_QPT_UD)
		endpoint->ah = CHECK_PTR(ibv_create_ah(endpoint->device->pd, &attr.ah_attr));
}

static long long bytes_through_vlan_device(void)
{
	shell("ip netns exec left cat /sys/class/net/tagged/statistics/tx_bytes >/tmp/number");
	return read_number("/tmp/number");
}

static void tagged_traffic(void)
{
	static const struct operation chosen[] = {
		{ IBV_QPT_RC, IBV_WR_RDMA_WRITE }, { IBV_QPT_RC, IBV_WR_RDMA_READ }, { IBV_QPT_UD, IBV_WR_SEND },
	};
	struct device *left = device_open_named("left0"), *right = device_open_named("right0");
	long long before = bytes_through_vlan_device();
	int tap = open_tap();

	side_ip(LEFT, "link set tagged type vlan egress-qos-map %d:%d", variant->service_level, variant->mapped);
	device_use_address(left, addresses[variant->ipv6][LEFT]);
	device_use_address(right, addresses[variant->ipv6][RIGHT]);
	for (size_t i = 0; i < ARRAY_SIZE(chosen); i++) {
		struct qp_options options = traffic_options(chosen[i].type);
		struct pair pair = { endpoint_create(left, &options), endpoint_create(right, &options) };

		connect_at_level(pair.a, pair.b);
		connect_at_level(pair.b, pair.a);
		check_operation(pair, chosen[i].opcode, 9);
		CHECK_GE(check_tags(tap), 1);
	}
	/* Packets go past the VLAN device only if it would give them another priority. */
	CHECK_EQ(bytes_through_vlan_device() - before >= (long long)(9 * PAGE),
		 variant->mapped == variant->service_level);
}

int main(void)
{
	cable_create("ferrule", "ferrule");
	for (enum side side = LEFT; side < SIDES; side++)
		side_ip(side, "link add link %s name tagged up type vlan id %d\n"
			"address add %s/24 dev tagged\naddress add %s/64 dev tagged nodad\n"
			"address add fe80::%d/64 dev tagged nodad",
			side_names[side], VLAN, addresses[0][side], addresses[1][side], side + 1);
	for (variant = variants; variant < variants + ARRAY_SIZE(variants); variant++)
		ktap_run(tagged_traffic, "IPv%d: service level %d, which the egress map makes %d",
			 variant->ipv6 ? 6 : 4, variant->service_level, variant->mapped);
	cable_destroy();
	return ktap_done();
}
