/* SPDX-License-Identifier: GPL-2.0 */
/* The structures through which skb.c and rust/rdma/soft/net/ talk. */
#ifndef RUST_RDMA_SKB_H
#define RUST_RDMA_SKB_H

#include <linux/types.h>

/* The properties of a received buffer that only inline functions can read. */
struct net_arrival {
	void *user_data;
	struct net_device *dev;
	const u8 *network_header;
	u32 network_header_len;
	u32 gso_type;
	u16 gso_size;
};

/* GRO's state of a buffer. Offsets count from skb->data. */
struct net_gro {
	struct net_device *dev;
	/* The last buffer of a held batch, and the length of its first datagram. */
	struct sk_buff *last;
	u16 datagram_len;
	u16 count;
	u32 network_offset;
	u32 payload_offset;
	bool same_flow;
	/* A lower layer has ruled out merging. */
	bool flush;
	/* It went through a tunnel socket's hook. */
	bool tunnel;
};

#endif
