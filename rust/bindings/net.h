/* SPDX-License-Identifier: GPL-2.0 */
/* The structures through which net.c and rust/rdma/soft/net/ talk. */
#ifndef RUST_RDMA_NET_H
#define RUST_RDMA_NET_H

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

#endif
