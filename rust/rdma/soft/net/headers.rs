// SPDX-License-Identifier: GPL-2.0

//! The IP and UDP headers of a datagram, for protocols whose own checksum covers them.

use super::address::RawAddress;
use core::net::IpAddr;
use kernel::prelude::*;
use zerocopy_derive::Immutable;

/// An IPv4 header with no options (RFC 791). Numbers are big-endian.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Ipv4Header {
    /// The version, and the header's length in words.
    pub version_length: u8,
    /// The DSCP and ECN fields.
    pub tos: u8,
    /// The length of the packet, this header included.
    pub total_len: [u8; 2],
    /// The identification.
    pub id: [u8; 2],
    /// The flags and the fragment offset.
    pub fragment: [u8; 2],
    /// The time to live.
    pub ttl: u8,
    /// The protocol of the payload.
    pub protocol: u8,
    /// The checksum of this header.
    pub checksum: [u8; 2],
    /// The sender.
    pub source: [u8; 4],
    /// The receiver.
    pub dest: [u8; 4],
}

impl Ipv4Header {
    /// The same header with the right checksum.
    pub fn with_checksum(mut self) -> Self {
        self.checksum = [0; 2];
        let words = self.as_bytes().chunks_exact(2);
        let sum: u32 = words.map(|w| u32::from(w[0]) << 8 | u32::from(w[1])).sum();
        let sum = (sum & 0xffff) + (sum >> 16);
        self.checksum = (!(sum + (sum >> 16)) as u16).to_be_bytes();
        self
    }
}

/// An IPv6 header (RFC 8200). Numbers are big-endian.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Ipv6Header {
    /// The version, the traffic class and the flow label.
    pub version_class_label: [u8; 4],
    /// The length of what follows this header.
    pub payload_len: [u8; 2],
    /// The protocol of the payload.
    pub next_header: u8,
    /// The hop limit.
    pub hop_limit: u8,
    /// The sender.
    pub source: [u8; 16],
    /// The receiver.
    pub dest: [u8; 16],
}

/// A UDP header (RFC 768). Numbers are big-endian.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct UdpHeader {
    /// The sender's port.
    pub source_port: [u8; 2],
    /// The receiver's port.
    pub dest_port: [u8; 2],
    /// The length of the datagram, this header included.
    pub len: [u8; 2],
    /// The checksum, or zero for none.
    pub checksum: [u8; 2],
}

/// An IP header of either version.
#[derive(Clone, Copy)]
pub enum IpHeader {
    /// Version 4.
    V4(Ipv4Header),
    /// Version 6.
    V6(Ipv6Header),
}

/// The headers of a datagram or of a GSO batch of them.
#[derive(Clone, Copy)]
pub struct Headers {
    /// The IP header.
    pub ip: IpHeader,
    /// The UDP header.
    pub udp: UdpHeader,
}

impl Headers {
    /// Copies received headers, unless they have IPv4 options or IPv6 extension headers.
    ///
    /// # Safety
    ///
    /// `ip` is an IP header that is readable for `ip_len` bytes, and `udp` a readable UDP header.
    #[inline]
    pub(super) unsafe fn read(ip: *const u8, ip_len: usize, udp: *const u8) -> Option<Self> {
        const V4: usize = size_of::<Ipv4Header>();
        const V6: usize = size_of::<Ipv6Header>();
        // SAFETY: The caller guarantees it. The header types have no alignment and take any bytes,
        // and none is read unless it has its usual length.
        unsafe {
            let ip = match ip_len {
                V4 if *ip >> 4 == 4 => IpHeader::V4(ip.cast::<Ipv4Header>().read()),
                V6 if *ip >> 4 == 6 => IpHeader::V6(ip.cast::<Ipv6Header>().read()),
                _ => return None,
            };
            let udp = udp.cast::<UdpHeader>().read();
            Some(Self { ip, udp })
        }
    }

    /// Whether the two are equal apart from their checksums.
    pub(super) fn matches(&self, other: &Self) -> bool {
        let checksum = [0; 2];
        let udp = |udp| UdpHeader { checksum, ..udp };
        let v4 = |ip| Ipv4Header { checksum, ..ip };
        udp(self.udp).as_bytes() == udp(other.udp).as_bytes()
            && match (self.ip, other.ip) {
                (IpHeader::V4(a), IpHeader::V4(b)) => v4(a).as_bytes() == v4(b).as_bytes(),
                (IpHeader::V6(a), IpHeader::V6(b)) => a.as_bytes() == b.as_bytes(),
                _ => false,
            }
    }

    /// What the UDP checksum field holds for `CHECKSUM_PARTIAL`, given the payload's length.
    pub(super) fn pseudo_header_sum(&self, payload_len: usize) -> u16 {
        let len = (payload_len + size_of::<UdpHeader>()) as u32;
        let (source, dest) = (RawAddress::new(self.source()), RawAddress::new(self.dest()));
        // SAFETY: Both only read the addresses.
        !unsafe {
            match self.ip {
                IpHeader::V4(_) => bindings::udp_v4_check(len, source.v4(), dest.v4()),
                IpHeader::V6(_) => bindings::udp_v6_check(len, source.v6(), dest.v6()),
            }
        }
    }

    /// The sender's address.
    #[inline]
    pub fn source(&self) -> IpAddr {
        match &self.ip {
            IpHeader::V4(ip) => ip.source.into(),
            IpHeader::V6(ip) => ip.source.into(),
        }
    }

    /// The receiver's address.
    #[inline]
    pub fn dest(&self) -> IpAddr {
        match &self.ip {
            IpHeader::V4(ip) => ip.dest.into(),
            IpHeader::V6(ip) => ip.dest.into(),
        }
    }

    /// The length of both headers together.
    #[inline]
    pub fn size(&self) -> usize {
        size_of::<UdpHeader>()
            + match self.ip {
                IpHeader::V4(_) => size_of::<Ipv4Header>(),
                IpHeader::V6(_) => size_of::<Ipv6Header>(),
            }
    }

    /// Whether the ECN field says "congestion experienced" (RFC 3168).
    #[inline]
    pub fn congestion_experienced(&self) -> bool {
        const CE: u8 = 0b11;
        match &self.ip {
            IpHeader::V4(ip) => ip.tos & CE == CE,
            IpHeader::V6(ip) => (ip.version_class_label[1] >> 4) & CE == CE,
        }
    }

    /// The headers, apart from checksums, that segmentation gives to datagram number `index` of a
    /// GSO batch with these headers, if that datagram has `len` bytes of payload.
    #[inline]
    pub fn segment(mut self, index: u16, len: usize) -> Self {
        let udp_len = (len as u16).wrapping_add(size_of::<UdpHeader>() as u16);
        self.udp.len = udp_len.to_be_bytes();
        match &mut self.ip {
            IpHeader::V4(ip) => {
                ip.total_len = udp_len
                    .wrapping_add(size_of::<Ipv4Header>() as u16)
                    .to_be_bytes();
                ip.id = u16::from_be_bytes(ip.id).wrapping_add(index).to_be_bytes();
            }
            IpHeader::V6(ip) => ip.payload_len = udp_len.to_be_bytes(),
        }
        self
    }
}
