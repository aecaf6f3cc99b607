// SPDX-License-Identifier: GPL-2.0
/*
 * Shims for network devices, routes, UDP tunnel sockets and socket buffers.
 * Their callers in rust/rdma/net/ own every object and state the rules. Those
 * on the packet path group several inline functions, so that a buffer costs few
 * calls on its way out and on its way in.
 */

#include <linux/crc32.h>
#include <linux/if_arp.h>
#include <linux/if_vlan.h>
#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <net/ip6_checksum.h>
#include <net/ip6_route.h>
#include <net/udp_tunnel.h>

#include "net.h"

/* Room for an IPv6 header, a UDP header and a tagged Ethernet header. */
#define NET_HEADROOM 96

const unsigned short RDMA_CONST_ARPHRD_ETHER = ARPHRD_ETHER;
const unsigned int RDMA_CONST_MAX_SKB_FRAGS = MAX_SKB_FRAGS;

void rdma_helper_dev_hold(struct net_device *dev)
{
	dev_hold(dev);
}

void rdma_helper_dev_put(struct net_device *dev)
{
	dev_put(dev);
}

struct net *rdma_helper_dev_net(const struct net_device *dev)
{
	return dev_net(dev);
}

bool rdma_helper_dev_is_registered(const struct net_device *dev)
{
	return READ_ONCE(dev->reg_state) == NETREG_REGISTERED &&
	       check_net(dev_net(dev));
}

bool rdma_helper_netif_running(const struct net_device *dev)
{
	return netif_running(dev);
}

bool rdma_helper_netif_carrier_ok(const struct net_device *dev)
{
	return netif_carrier_ok(dev);
}

bool rdma_helper_is_vlan_dev(const struct net_device *dev)
{
	return is_vlan_dev(dev);
}

void rdma_helper_netdev_name_copy(struct net_device *dev, char name[IFNAMSIZ])
{
	strscpy_pad(name, dev->name, IFNAMSIZ);
}

int rdma_helper_dev_join(struct net_device *dev, const __be32 group[4], bool ipv6)
{
	struct in_device *in_dev = __in_dev_get_rtnl(dev);

	if (ipv6)
		return ipv6_dev_mc_inc(dev, (const struct in6_addr *)group);
	if (!in_dev)
		return -ENODEV;
	ip_mc_inc_group(in_dev, group[3]);
	return 0;
}

void rdma_helper_dev_leave(struct net_device *dev, const __be32 group[4], bool ipv6)
{
	struct in_device *in_dev = __in_dev_get_rtnl(dev);

	if (ipv6)
		ipv6_dev_mc_dec(dev, (const struct in6_addr *)group);
	else if (in_dev)
		ip_mc_dec_group(in_dev, group[3]);
}

static struct dst_entry *lookup4(struct sock *sk, const struct net_route_key *key,
				 struct net_route *route)
{
	struct flowi4 flow = {
		.flowi4_oif = key->ifindex,
		.flowi4_dscp = inet_dsfield_to_dscp(key->traffic_class),
		.flowi4_proto = IPPROTO_UDP,
		.saddr = key->source[3],
		.daddr = key->dest[3],
		.fl4_dport = inet_sk(sk)->inet_sport,
	};
	struct rtable *rt = ip_route_output_key(sock_net(sk), &flow);

	if (IS_ERR(rt))
		return ERR_CAST(rt);
	route->cookie = 0;
	route->local = rt->rt_type == RTN_LOCAL;
	return &rt->dst;
}

static struct dst_entry *lookup6(struct sock *sk, const struct net_route_key *key,
				 struct net_route *route)
{
	struct flowi6 flow = {
		.flowi6_oif = key->ifindex,
		.flowi6_proto = IPPROTO_UDP,
		.flowlabel = ip6_make_flowinfo(key->traffic_class, 0),
		.fl6_dport = inet_sk(sk)->inet_sport,
	};
	struct dst_entry *dst;
	int err;

	memcpy(&flow.saddr, key->source, sizeof(flow.saddr));
	memcpy(&flow.daddr, key->dest, sizeof(flow.daddr));
	/* Without the flag, IPv6 takes the device as no more than a hint. */
	dst = ip6_route_output_flags(sock_net(sk), NULL, &flow, RT6_LOOKUP_F_IFACE);
	err = dst->error;
	if (err) {
		dst_release(dst);
		return ERR_PTR(err);
	}
	dst = xfrm_lookup_route(sock_net(sk), dst, flowi6_to_flowi(&flow), NULL, 0);
	if (!IS_ERR(dst)) {
		route->cookie = rt6_get_cookie(dst_rt6_info(dst));
		route->local = dst_rt6_info(dst)->rt6i_flags & RTF_LOCAL;
	}
	return dst;
}

int rdma_helper_route_lookup(struct sock *sk, const struct net_route_key *key,
			     struct net_route *route)
{
	route->dst = key->ipv6 ? lookup6(sk, key, route) : lookup4(sk, key, route);
	return PTR_ERR_OR_ZERO(route->dst);
}

bool rdma_helper_route_is_valid(const struct net_route *route)
{
	return dst_check(route->dst, route->cookie);
}

void rdma_helper_route_release(const struct net_route *route)
{
	dst_release(route->dst);
}

struct sock *rdma_helper_udp_open(struct net *net, bool ipv6, u16 port, void *user_data,
				  int (*receive)(struct sock *, struct sk_buff *))
{
	struct udp_port_cfg address = {
		.family = ipv6 ? AF_INET6 : AF_INET,
		.local_udp_port = htons(port),
		.ipv6_v6only = ipv6,
	};
	struct udp_tunnel_sock_cfg tunnel = {
		.sk_user_data = user_data,
		.encap_type = 1,
		.encap_rcv = receive,
	};
	struct socket *sock;
	int err;

	err = udp_sock_create(net, &address, &sock);
	if (err)
		return err == -EAFNOSUPPORT ? NULL : ERR_PTR(err);
	setup_udp_tunnel_sock(net, sock->sk, &tunnel);
	/* Nothing inside has an Internet checksum: do not sum trains to split them. */
	inet_dec_convert_csum(sock->sk);
	udp_set_bit(ACCEPT_L4, sock->sk);
	inet_set_bit(MC_LOOP, sock->sk);
	return sock->sk;
}

void rdma_helper_udp_close(struct sock *sk)
{
	udp_tunnel_sock_release(sk);
}

u32 rdma_helper_sk_wmem_alloc_get(const struct sock *sk)
{
	return sk_wmem_alloc_get(sk);
}

static struct net_device *address_owner(struct net *net, bool ipv6, const void *address)
{
	if (ipv6)
		return ipv6_dev_find(net, address, NULL);
	return __ip_dev_find(net, *(const __be32 *)address, false);
}

/* Whether the destination is the IP stack at the other end of a veth pair. */
static bool ends_on_this_host(struct net_device *dev, const struct net_route_key *key)
{
	struct net_device *peer;

	if (is_vlan_dev(dev))
		dev = vlan_dev_real_dev(dev);
	if (!dev->netdev_ops->ndo_get_peer_dev)
		return false;
	peer = dev->netdev_ops->ndo_get_peer_dev(dev);
	return peer && !rcu_access_pointer(peer->rx_handler) &&
	       address_owner(dev_net_rcu(peer), key->ipv6,
			     &key->dest[key->ipv6 ? 0 : 3]);
}

static void make_train(struct sk_buff *skb, const struct net_departure *departure)
{
	const struct net_route_key *key = departure->key;
	const struct net_route *route = departure->route;
	struct skb_shared_info *info = skb_shinfo(skb);
	u32 len = skb->len - skb_transport_offset(skb);

	info->gso_type = SKB_GSO_UDP_L4;
	info->gso_size = departure->segment_len;
	info->gso_segs = departure->segments;

	/* Segmentation insists on a checksum. */
	skb->ip_summed = CHECKSUM_PARTIAL;
	skb->csum_start = skb_transport_header(skb) - skb->head;
	skb->csum_offset = offsetof(struct udphdr, check);
	udp_hdr(skb)->check = key->ipv6 ?
		~udp_v6_check(len, &ipv6_hdr(skb)->saddr, &ipv6_hdr(skb)->daddr, 0) :
		~udp_v4_check(len, key->source[3], key->dest[3], 0);

	/*
	 * UDP splits a train in front of a tunnel socket unless the train is
	 * marked as tunnel traffic; see udp_unexpected_gso(). Software ignores
	 * the mark while skb->encapsulation is clear, but a card's driver might
	 * not, so only a train that will meet none gets it.
	 */
	if (route->local || ends_on_this_host(dst_dev_rcu(route->dst), key)) {
		info->gso_type |= SKB_GSO_UDP_TUNNEL;
		skb_reset_inner_headers(skb);
	}
}

/* Hands a packet to the device's own receive path, which works with lo down. */
static int loop_back(struct sk_buff *skb, struct sock *sk, const struct net_route_key *key)
{
	skb->dev = dev_get_by_index_rcu(sock_net(sk), key->ifindex);
	if (!skb->dev) {
		kfree_skb(skb);
		return -ENODEV;
	}
	if (!key->ipv6)
		ip_send_check(ip_hdr(skb));
	return dev_loopback_xmit(sock_net(sk), sk, skb);
}

int rdma_helper_udp_send_train(struct sk_buff *skb, const struct net_departure *departure)
{
	const struct net_route_key *key = departure->key;
	struct sock *sk = departure->sk;
	int status;

	guard(rcu)();
	memcpy(__skb_push(skb, sizeof(struct udphdr)), departure->udp_header,
	       sizeof(struct udphdr));
	skb_reset_transport_header(skb);
	if (key->ipv6)
		memcpy(__skb_push(skb, sizeof(struct ipv6hdr)), departure->ip_header,
		       sizeof(struct ipv6hdr));
	else
		memcpy(__skb_push(skb, sizeof(struct iphdr)), departure->ip_header,
		       sizeof(struct iphdr));
	skb_reset_network_header(skb);
	skb->protocol = htons(key->ipv6 ? ETH_P_IPV6 : ETH_P_IP);
	skb_dst_set_noref(skb, departure->route->dst);
	if (departure->segments > 1)
		make_train(skb, departure);
	if (departure->charge)
		skb_set_owner_w(skb, sk);
	skb_set_hash(skb, departure->hash, PKT_HASH_TYPE_L4);

	if (departure->route->local)
		return loop_back(skb, sk, key);
	if (key->ipv6)
		status = ip6_local_out(sock_net(sk), sk, skb);
	else
		status = ip_local_out(sock_net(sk), sk, skb);
	return net_xmit_eval(status);
}

void rdma_helper_udp_describe(struct sock *sk, struct sk_buff *skb,
			      struct net_arrival *arrival)
{
	bool ipv6 = skb->protocol == htons(ETH_P_IPV6);
	struct net_device *dev = skb->dev;
	bool vlan;

	/* What a local socket sends comes through lo, whichever device it is for. */
	if (unlikely(dev->flags & IFF_LOOPBACK))
		dev = address_owner(sock_net(sk), ipv6,
				    ipv6 ? (void *)&ipv6_hdr(skb)->daddr : &ip_hdr(skb)->daddr) ?: dev;
	vlan = is_vlan_dev(dev);

	arrival->user_data = rcu_dereference_sk_user_data(sk);
	arrival->dev = dev;
	arrival->real_dev = vlan ? vlan_dev_real_dev(dev) : NULL;
	arrival->vlan_id = vlan ? vlan_dev_vlan_id(dev) : 0;
	arrival->network_header = skb_network_header(skb);
	arrival->network_header_len = skb_network_header_len(skb);
	arrival->udp_header = skb->data;
	arrival->len = skb->len;
	arrival->linear_len = skb_headlen(skb);
	arrival->segment_len = skb_is_gso(skb) && skb_shinfo(skb)->gso_type & SKB_GSO_UDP_L4 ?
			       skb_shinfo(skb)->gso_size : 0;
}

struct sk_buff *rdma_helper_skb_alloc(u32 len, u8 **data)
{
	struct sk_buff *skb = alloc_skb(NET_HEADROOM + len, GFP_ATOMIC | __GFP_NOWARN);

	if (skb) {
		skb_reserve(skb, NET_HEADROOM);
		*data = __skb_put(skb, len);
	}
	return skb;
}

void rdma_helper_skb_consume(struct sk_buff *skb)
{
	napi_consume_skb(skb, 1);
}

u8 *rdma_helper_chunk_alloc(u32 order)
{
	struct page *page = alloc_pages(GFP_ATOMIC | __GFP_COMP | __GFP_NOWARN, order);

	return page ? page_address(page) : NULL;
}

/* Appends the first @used bytes of @chunk to @skb, or frees it if there are none. */
void rdma_helper_chunk_give(struct sk_buff *skb, u8 *chunk, u32 used)
{
	struct page *page = virt_to_page(chunk);

	if (used)
		skb_add_rx_frag(skb, skb_shinfo(skb)->nr_frags, page, 0, used, page_size(page));
	else
		put_page(page);
}

static const u8 *frag_run(const struct sk_buff *skb, u32 offset, u32 *len)
{
	const struct skb_shared_info *info = skb_shinfo(skb);

	/* A process can still write to shared pages, after the CRC was checked. */
	if (!skb_frags_readable(skb) || skb_has_shared_frag(skb))
		return NULL;
	for (int i = 0; i < info->nr_frags; i++) {
		u32 size = skb_frag_size(&info->frags[i]);

		if (offset < size) {
			*len = size - offset;
			return skb_frag_address(&info->frags[i]) + offset;
		}
		offset -= size;
	}
	return NULL;
}

/*
 * Finds the contiguous run that starts at @offset, and makes the buffer linear
 * if that is shorter than @wanted. Earlier pointers into it are then stale.
 */
const u8 *rdma_helper_skb_run(struct sk_buff *skb, u32 offset, u32 wanted, u32 *len)
{
	if (offset >= skb_headlen(skb)) {
		const u8 *run = frag_run(skb, offset - skb_headlen(skb), len);

		if (run && *len >= wanted)
			return run;
	}
	if (skb_linearize(skb))
		return NULL;
	*len = skb->len - offset;
	return skb->data + offset;
}
