// SPDX-License-Identifier: GPL-2.0

//! A packet as the protocol sees it, and the addresses at its ends. Plain data.

use super::{Header, Payload};
use core::net::IpAddr;

/// The network's part of an address vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Path {
    pub(crate) source: IpAddr,
    pub(crate) dest: IpAddr,
    /// The network device of the source GID: the link's own, or one above it.
    pub(crate) ifindex: i32,
    /// The cookie of that device's network namespace.
    pub(crate) namespace: u64,
    pub(crate) hop_limit: u8,
    pub(crate) traffic_class: u8,
    pub(crate) flow_label: u32,
    /// Its low three bits are the Ethernet priority.
    pub(crate) service_level: u8,
}

/// What the network headers of a received packet said.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) source: IpAddr,
    pub(crate) dest: IpAddr,
    pub(crate) vlan: Option<u16>,
    /// A router or a qdisc on the way marked the packet "congestion experienced".
    pub(crate) congested: bool,
    /// For a datagram, the 40 bytes that precede it in the receive buffer: the IPv6 header, or 20
    /// zeroes and the IPv4 header (annex A17.4.5.2). Meaningless for other packets.
    pub(crate) grh: [u8; 40],
}

/// A packet whose ICRC is right and whose headers are whole. Nothing else about it is checked.
pub(crate) struct Packet<'a> {
    pub(crate) header: Header,
    pub(crate) origin: &'a Origin,
    /// Without the padding.
    pub(crate) payload: Payload<'a>,
}
