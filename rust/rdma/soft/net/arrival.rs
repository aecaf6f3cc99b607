// SPDX-License-Identifier: GPL-2.0

//! Incoming datagrams, one or several to a socket buffer.
//!
//! C header: [`include/linux/skbuff.h`](srctree/include/linux/skbuff.h)

use super::{gso::MAX_DATAGRAMS, Headers, IpHeader, Ipv4Header, Ipv6Header, UdpHeader};
use crate::base::sync::Bh;
use core::marker::PhantomData;

/// The receiver of a [`Link`](super::Link)'s datagrams. It runs in softirq, on many CPUs at once.
pub trait Handler: Send + Sync + 'static {
    /// Takes the datagrams of one buffer.
    fn receive(&self, bh: &Bh, arrival: Arrival<'_>);

    /// Learns of a buffer that was dropped because it had IPv4 options or IPv6 extension headers,
    /// or was a GSO batch of implausibly many datagrams.
    fn reject(&self, bh: &Bh);
}

/// A datagram, or a GSO batch that reached this host whole.
///
/// # Invariants
///
/// - `skb` is a buffer of `end` bytes that nothing else uses during `'a`.
/// - `offset <= end`, and the `run_len` bytes at `run` are the buffer's from `offset` on.
pub struct Arrival<'a> {
    skb: *mut bindings::sk_buff,
    headers: Headers,
    pub(super) vlan: Option<u16>,
    datagram_len: usize,
    offset: usize,
    end: usize,
    run: *const u8,
    run_len: usize,
    /// The number of datagrams not yet taken.
    left: usize,
    buffer: PhantomData<&'a mut bindings::sk_buff>,
}

impl Arrival<'_> {
    /// Returns `None` for the buffers that [`Handler::reject`] describes.
    ///
    /// # Safety
    ///
    /// `raw` describes `skb`, which UDP has passed to a tunnel socket and which nothing else uses
    /// while the result lives.
    #[inline]
    pub(super) unsafe fn new(
        skb: *mut bindings::sk_buff,
        raw: &bindings::net_arrival,
    ) -> Option<Self> {
        const V4: usize = size_of::<Ipv4Header>();
        const V6: usize = size_of::<Ipv6Header>();
        const UDP: usize = size_of::<UdpHeader>();

        // SAFETY: The buffer is ours.
        let (data, end, paged) = unsafe { ((*skb).data, (*skb).len, (*skb).data_len) };
        let run_len = ((end - paged) as usize).checked_sub(UDP)?;
        // SAFETY: IP and UDP have pulled their headers into the linear part. The header types have
        // no alignment and take any bytes, and none is read unless it has its usual length.
        let headers = unsafe {
            let ip = match (*raw.network_header >> 4, raw.network_header_len as usize) {
                (4, V4) => IpHeader::V4(raw.network_header.cast::<Ipv4Header>().read()),
                (6, V6) => IpHeader::V6(raw.network_header.cast::<Ipv6Header>().read()),
                _ => return None,
            };
            let udp = data.cast::<UdpHeader>().read();
            Headers { ip, udp }
        };
        let len = end as usize - UDP;
        let (datagram_len, left) = match usize::from(raw.gso_size) {
            each @ 1.. if raw.gso_type & bindings::SKB_GSO_UDP_L4 != 0 => {
                (each, len.div_ceil(each))
            }
            _ => (len, 1),
        };
        // A process may put up to `UDP_MAX_SEGMENTS` in a batch, which is twice our own limit.
        if left > 2 * usize::from(MAX_DATAGRAMS) {
            return None;
        }
        // INVARIANT: The run is the linear part after the UDP header.
        Some(Self {
            skb,
            headers,
            vlan: None,
            datagram_len,
            offset: UDP,
            end: end as usize,
            run: data.wrapping_add(UDP),
            run_len,
            left,
            buffer: PhantomData,
        })
    }

    /// The headers of the whole; [`Headers::segment`] gives each datagram's.
    #[inline]
    pub fn headers(&self) -> Headers {
        self.headers
    }

    /// The index of the device that a VRF received it from, or zero.
    pub(super) fn vrf_port(&self) -> i32 {
        // SAFETY: The buffer is ours, and its control block is still that of its IP version.
        unsafe {
            match self.headers.ip {
                IpHeader::V4(_) => bindings::inet_sdif(self.skb),
                IpHeader::V6(_) => bindings::inet6_sdif(self.skb),
            }
        }
    }

    /// The VLAN of the device that received it, if that is on one.
    #[inline]
    pub fn vlan(&self) -> Option<u16> {
        self.vlan
    }

    /// The number of datagrams not yet taken.
    #[inline]
    pub fn left(&self) -> usize {
        self.left
    }

    /// The payload of the next datagram.
    ///
    /// One that is not contiguous in the buffer is made so, at the price of a copy. If there is no
    /// memory for that, this returns `None` although some are [left](Arrival::left).
    #[inline]
    pub fn take(&mut self) -> Option<&[u8]> {
        let left = self.left.checked_sub(1)?;
        let len = self.datagram_len.min(self.end - self.offset);
        if len > self.run_len {
            self.find_run(len)?;
        }
        // SAFETY: The run has at least `len` bytes. Clones of a buffer do not write to its data,
        // and `fragment` yields no page that a process could write to.
        let datagram = unsafe { core::slice::from_raw_parts(self.run, len) };
        // INVARIANT: Both advance by the same amount.
        self.run = self.run.wrapping_add(len);
        self.run_len -= len;
        self.offset += len;
        self.left = left;
        Some(datagram)
    }

    /// Finds the `len` bytes at `offset` in one fragment, or else makes the buffer linear.
    fn find_run(&mut self, len: usize) -> Option<()> {
        if let Some(run) = self.fragment().filter(|(_, run_len)| *run_len >= len) {
            (self.run, self.run_len) = run;
            return Some(());
        }
        self.run_len = 0;
        // SAFETY: The buffer is ours. The slices that this may invalidate borrowed from `self`, so
        // they are gone.
        unsafe {
            (bindings::skb_linearize(self.skb) == 0).then(|| {
                // INVARIANT: All of the buffer is in its linear part now.
                (self.run, self.run_len) =
                    ((*self.skb).data.add(self.offset), self.end - self.offset);
            })
        }
    }

    /// The bytes from `offset` to the end of the fragment that it lies in.
    fn fragment(&self) -> Option<(*const u8, usize)> {
        let skb = self.skb;
        // SAFETY: The buffer is ours, and its first `nr_frags` fragments are valid.
        unsafe {
            let mut offset = self
                .offset
                .checked_sub(((*skb).len - (*skb).data_len) as usize)?;
            // A process could change shared pages after their contents were checked.
            if !bindings::skb_frags_readable(skb) || bindings::skb_has_shared_frag(skb) {
                return None;
            }
            let info = bindings::skb_shinfo(skb);
            for fragment in (*info).frags.iter().take((*info).nr_frags.into()) {
                let len = fragment.len as usize;
                if offset < len {
                    return Some((
                        bindings::skb_frag_address(fragment).add(offset),
                        len - offset,
                    ));
                }
                offset -= len;
            }
        }
        None
    }
}
