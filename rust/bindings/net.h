/* SPDX-License-Identifier: GPL-2.0 */
/* The structures through which net.c and rust/rdma/net/ talk. */
#ifndef RUST_RDMA_NET_H
#define RUST_RDMA_NET_H

#include <linux/types.h>

/* What a route depends on. An IPv4 address is the last word of its array. */
struct net_route_key {
	__be32 source[4];
	__be32 dest[4];
	int ifindex;
	u8 traffic_class;
	bool ipv6;
};

struct net_route {
	struct dst_entry *dst;
	u32 cookie;
	/* The destination is an address of the sending device. */
	bool local;
};

/* Everything that udp_send_train() needs beside the payload. */
struct net_departure {
	const struct net_route_key *key;
	const struct net_route *route;
	struct sock *sk;
	/* Complete but for their checksums. */
	const u8 *ip_header;
	const u8 *udp_header;
	u32 hash;
	u16 segment_len;
	u16 segments;
	/* Count the buffer against the socket until it has left the host. */
	bool charge;
};

/* What udp_describe() finds out about a received buffer. */
struct net_arrival {
	void *user_data;
	struct net_device *dev;
	/* The device below @dev if that is a VLAN, or NULL. */
	struct net_device *real_dev;
	const u8 *network_header;
	const u8 *udp_header;
	u32 network_header_len;
	/* Lengths that include the UDP header: in all, and in the linear part. */
	u32 len;
	u32 linear_len;
	/* The payload length of each datagram of a train, or 0. */
	u16 segment_len;
	u16 vlan_id;
};

#endif
