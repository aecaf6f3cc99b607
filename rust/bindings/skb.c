// SPDX-License-Identifier: GPL-2.0
/*
 * Shims for socket buffers. Their callers in rust/rdma/soft/net/ own every buffer
 * and make every decision. Some forward to several inline functions in a row, so
 * that a buffer costs few calls on its way out and on its way in.
 */

#include <linux/if_vlan.h>
#include <net/gro.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/udp.h>

#include "skb.h"

const unsigned int RDMA_CONST_MAX_SKB_FRAGS = MAX_SKB_FRAGS;
const unsigned int RDMA_CONST_SKB_GSO_UDP_L4 = SKB_GSO_UDP_L4;
const unsigned int RDMA_CONST_SKB_GSO_UDP_TUNNEL = SKB_GSO_UDP_TUNNEL;

/* Socket buffers on their way out */

struct sk_buff *rdma_helper_alloc_skb_atomic(u32 size)
{
	return alloc_skb(size, GFP_ATOMIC | __GFP_NOWARN);
}

u8 *rdma_helper_skb_reserve_and_put(struct sk_buff *skb, u32 headroom, u32 len)
{
	skb_reserve(skb, headroom);
	return __skb_put(skb, len);
}

struct page *rdma_helper_alloc_compound_atomic(u32 order)
{
	return alloc_pages(GFP_ATOMIC | __GFP_COMP | __GFP_NOWARN, order);
}

u8 *rdma_helper_compound_address(const struct page *page)
{
	return page_address(page);
}

void rdma_helper_compound_put(struct page *page)
{
	put_page(page);
}

void rdma_helper_skb_append_compound(struct sk_buff *skb, struct page *page, u32 used)
{
	skb_add_rx_frag(skb, skb_shinfo(skb)->nr_frags, page, 0, used, page_size(page));
}

/* Returns the place of the IP header, which the UDP header follows. */
u8 *rdma_helper_skb_push_udp_ip(struct sk_buff *skb, u32 ip_header_len, u16 protocol,
				struct dst_entry *dst, u32 hash, u32 cpu, u32 priority)
{
	__skb_push(skb, sizeof(struct udphdr));
	skb_reset_transport_header(skb);
	__skb_push(skb, ip_header_len);
	skb_reset_network_header(skb);
	skb->protocol = htons(protocol);
	skb_dst_set_noref(skb, dst);
	skb_set_hash(skb, hash, PKT_HASH_TYPE_L4);
	skb->priority = priority;
#ifdef CONFIG_XPS
	skb->sender_cpu = cpu + 1;
#endif
	return skb->data;
}

__sum16 rdma_helper_udp_v4_check(u32 len, __be32 source, __be32 dest)
{
	return udp_v4_check(len, source, dest, 0);
}

__sum16 rdma_helper_udp_v6_check(u32 len, const struct in6_addr *source,
				 const struct in6_addr *dest)
{
	return udp_v6_check(len, source, dest, 0);
}

void rdma_helper_skb_set_udp_gso(struct sk_buff *skb, u32 type, u16 size, u16 segments)
{
	skb_shinfo(skb)->gso_type = type;
	skb_shinfo(skb)->gso_size = size;
	skb_shinfo(skb)->gso_segs = segments;
	skb->ip_summed = CHECKSUM_PARTIAL;
	skb->csum_start = skb_transport_header(skb) - skb->head;
	skb->csum_offset = offsetof(struct udphdr, check);
}

void rdma_helper_skb_reset_inner_headers(struct sk_buff *skb)
{
	skb_reset_inner_headers(skb);
}

void rdma_helper_skb_set_dev(struct sk_buff *skb, struct net_device *dev)
{
	skb->dev = dev;
}

void rdma_helper_kfree_skb(struct sk_buff *skb)
{
	kfree_skb(skb);
}

/* Sending past a VLAN device */

u8 rdma_helper_vlan_dev_egress_priority(struct net_device *dev, u32 priority)
{
	return vlan_dev_get_egress_qos_mask(dev, priority) >> VLAN_PRIO_SHIFT;
}

int rdma_helper_dst_local_out(struct dst_entry *dst, struct net *net, struct sock *sk,
			      struct sk_buff *skb)
{
	return dst->ops->local_out(net, sk, skb);
}

struct dst_entry *rdma_helper_skb_dst(const struct sk_buff *skb)
{
	return skb_dst(skb);
}

int rdma_helper_dst_output(struct net *net, struct sock *sk, struct sk_buff *skb)
{
	return dst_output(net, sk, skb);
}

int rdma_helper_skb_cow_for_device(struct sk_buff *skb, struct net_device *dev)
{
	return skb_cow_head(skb, LL_RESERVED_SPACE(dev));
}

int rdma_helper_skb_add_hard_header(struct sk_buff *skb, struct net_device *dev, const u8 *dest,
				    const u8 *source)
{
	return dev_hard_header(skb, dev, ntohs(skb->protocol), dest, source, skb->len);
}

int rdma_helper_vlan_tag_and_xmit(struct sk_buff *skb, struct net_device *vlan,
				  struct net_device *lower, u8 priority)
{
	__vlan_hwaccel_put_tag(skb, vlan_dev_vlan_proto(vlan),
			       vlan_dev_vlan_id(vlan) | priority << VLAN_PRIO_SHIFT);
	skb->dev = lower;
	return dev_queue_xmit(skb);
}

/* Sending to oneself through a device */

int rdma_helper_skb_xmit_on(struct sk_buff *skb, struct net_device *dev)
{
	skb->dev = dev;
	return dev_queue_xmit(skb);
}

u32 rdma_helper_skb_pkt_type(const struct sk_buff *skb)
{
	return skb->pkt_type;
}

u16 rdma_helper_skb_ethertype(const struct sk_buff *skb)
{
	return ntohs(skb->protocol);
}

struct sk_buff *rdma_helper_skb_share_check_atomic(struct sk_buff *skb)
{
	return skb_share_check(skb, GFP_ATOMIC);
}

void rdma_helper_skb_turn_round(struct sk_buff *skb, u16 ethertype)
{
	__skb_pull(skb, ETH_HLEN);
	skb->pkt_type = PACKET_LOOPBACK;
	skb->protocol = htons(ethertype);
	netif_rx(skb);
}

void rdma_helper_consume_skb(struct sk_buff *skb)
{
	consume_skb(skb);
}

/* Socket buffers on their way in */

void rdma_helper_udp_describe(struct sock *sk, struct sk_buff *skb, struct net_arrival *arrival)
{
	arrival->user_data = rcu_dereference_sk_user_data(sk);
	arrival->dev = skb->dev;
	arrival->network_header = skb_network_header(skb);
	arrival->network_header_len = skb_network_header_len(skb);
	arrival->gso_type = skb_shinfo(skb)->gso_type;
	arrival->gso_size = skb_shinfo(skb)->gso_size;
}

int rdma_helper_inet_sdif(const struct sk_buff *skb)
{
	return inet_sdif(skb);
}

int rdma_helper_inet6_sdif(const struct sk_buff *skb)
{
	return inet6_sdif(skb);
}

struct skb_shared_info *rdma_helper_skb_shinfo(const struct sk_buff *skb)
{
	return skb_shinfo(skb);
}

bool rdma_helper_skb_frags_readable(const struct sk_buff *skb)
{
	return skb_frags_readable(skb);
}

bool rdma_helper_skb_has_shared_frag(const struct sk_buff *skb)
{
	return skb_has_shared_frag(skb);
}

const u8 *rdma_helper_skb_frag_address(const skb_frag_t *frag)
{
	return skb_frag_address(frag);
}

int rdma_helper_skb_linearize(struct sk_buff *skb)
{
	return skb_linearize(skb);
}

bool rdma_helper_pskb_may_pull(struct sk_buff *skb, u32 len)
{
	return pskb_may_pull(skb, len);
}

struct sk_buff **rdma_helper_skb_next_link(struct sk_buff *skb)
{
	return &skb->next;
}

/* Generic receive offload */

struct sk_buff *rdma_helper_skb_of_list_entry(struct list_head *entry)
{
	return list_entry(entry, struct sk_buff, list);
}

void rdma_helper_gro_describe(struct sk_buff *skb, struct net_gro *state)
{
	state->dev = skb->dev;
	state->last = NAPI_GRO_CB(skb)->last;
	state->network_offset = NAPI_GRO_CB(skb)->network_offset;
	state->payload_offset = skb_gro_offset(skb);
	state->datagram_len = skb_shinfo(skb)->gso_size;
	state->count = NAPI_GRO_CB(skb)->count;
	state->same_flow = NAPI_GRO_CB(skb)->same_flow;
	state->flush = NAPI_GRO_CB(skb)->flush;
	state->tunnel = NAPI_GRO_CB(skb)->encap_mark;
}

void rdma_helper_gro_do_not_hold(struct sk_buff *skb)
{
	NAPI_GRO_CB(skb)->flush = 1;
}

/* The kernel exports neither skb_gro_receive() nor skb_gro_receive_list(). */
void rdma_helper_gro_account_chained(struct sk_buff *batch, struct sk_buff *skb)
{
	/* GRO pairs only buffers of one socket, to which the batch is now charged for both. */
	skb->destructor = NULL;
	skb->sk = NULL;
	skb_mark_not_on_list(skb);
	__skb_pull(skb, skb_gro_offset(skb));
	batch->len += skb->len;
	batch->data_len += skb->len;
	batch->truesize += skb->truesize;
	skb_shinfo(batch)->flags |= skb_shinfo(skb)->flags & SKBFL_SHARED_FRAG;
	NAPI_GRO_CB(batch)->last = skb;
	NAPI_GRO_CB(batch)->count++;
	NAPI_GRO_CB(skb)->same_flow = 1;
}

void rdma_helper_gro_finish_udp(struct sk_buff *skb, __sum16 check)
{
	udp_hdr(skb)->check = check;
	skb->encapsulation = 0;
	skb_reset_inner_headers(skb);
}
