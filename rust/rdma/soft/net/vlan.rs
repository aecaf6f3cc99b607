// SPDX-License-Identifier: GPL-2.0

//! Sending with a chosen priority in the VLAN tag.
//!
//! A VLAN device takes that priority from its egress map, which by default yields zero for every
//! packet. Where the map would give the wrong one, the frame is built and tagged here, and goes
//! straight to the device below the VLAN, as an adapter's would. It then passes netfilter's output
//! hook, but neither the post-routing hook nor the VLAN device's qdisc, taps and statistics.
//!
//! C header: [`include/linux/if_vlan.h`](srctree/include/linux/if_vlan.h)

use super::{neighbour::Neighbour, route::Route, socket::Tunnel, stacking, NetDevice};
use kernel::{error::to_result, prelude::*, sync::rcu};

/// What it takes to go round a VLAN device.
pub(super) struct Tagger<'a> {
    route: &'a Route,
    vlan: &'a NetDevice,
    lower: &'a NetDevice,
    dest_mac: [u8; bindings::MAX_ADDR_LEN as usize],
    priority: u8,
}

impl<'a> Tagger<'a> {
    /// Returns `None` if IP packets of `len` bytes should take the usual way: because that gives
    /// them `priority` or has no VLAN, or because the stack has more to do for them than to add an
    /// Ethernet header.
    pub(super) fn new(
        rcu: &'a rcu::Guard,
        route: &'a Route,
        neighbour: &Neighbour<'_>,
        priority: u8,
        len: usize,
    ) -> Option<Self> {
        let vlan = Some(route.device(rcu)).filter(|device| device.is_vlan())?;
        // SAFETY: The device is a VLAN.
        let mapped = unsafe { bindings::vlan_dev_egress_priority(vlan.as_raw(), priority.into()) };
        if mapped == priority || !route.is_plain() || len > route.mtu() {
            return None;
        }
        Some(Self {
            route,
            vlan,
            lower: stacking::lowers(rcu, vlan).next()?,
            dest_mac: neighbour.use_address()?,
            priority,
        })
    }

    /// Does what `ip_local_out()` does, and returns what it would.
    ///
    /// # Safety
    ///
    /// The caller gives up `skb`, which is fit for that function and has the tagger's route.
    pub(super) unsafe fn send(&self, socket: &Tunnel, skb: *mut bindings::sk_buff) -> c_int {
        /// What a netfilter hook returns to let its caller go on with the buffer.
        const ACCEPTED: c_int = 1;
        let (net, sk, dst) = (socket.net(), socket.as_raw(), self.route.as_raw());
        let (vlan, lower) = (self.vlan.as_raw(), self.lower.as_raw());
        // SAFETY: The buffer stays ours for as long as the hook accepts it, and each way out of this
        // block consumes it. Both devices outlive the RCU read section.
        unsafe {
            let status = bindings::dst_local_out(dst, net, sk, skb);
            if status != ACCEPTED {
                return status;
            }
            // A firewall rule or a VRF has chosen another route.
            if bindings::skb_dst(skb) != dst {
                return bindings::dst_output(net, sk, skb);
            }
            let (dest, source) = (self.dest_mac.as_ptr(), (*vlan).dev_addr);
            let framed = to_result(bindings::skb_cow_for_device(skb, lower))
                .and_then(|()| to_result(bindings::skb_add_hard_header(skb, lower, dest, source)));
            if let Err(error) = framed {
                bindings::kfree_skb(skb);
                return error.to_errno();
            }
            bindings::vlan_tag_and_xmit(skb, vlan, lower, self.priority)
        }
    }
}
