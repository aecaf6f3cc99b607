// SPDX-License-Identifier: GPL-2.0

//! Incoming datagrams, one or several to a socket buffer.
//!
//! C header: [`include/linux/skbuff.h`](srctree/include/linux/skbuff.h)

use super::{
    gso::MAX_DATAGRAMS,
    runs::{Run, Runs},
    Headers, IpHeader, Pieces, UdpHeader,
};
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

/// The payload of one datagram, where it lies in its buffer.
pub enum Datagram<'a> {
    /// In one place.
    Whole(&'a [u8]),
    /// In several.
    Scattered(Pieces<'a>),
}

impl Datagram<'_> {
    /// The number of bytes.
    #[inline]
    pub fn size(&self) -> usize {
        match self {
            Self::Whole(whole) => whole.len(),
            Self::Scattered(pieces) => pieces.size(),
        }
    }
}

/// A datagram, a GSO batch that reached this host whole, or a batch that GRO made.
///
/// # Examples
///
/// ```
/// use rdma::soft::net::Arrival;
///
/// fn count_bytes(mut arrival: Arrival<'_>) -> usize {
///     let mut bytes = 0;
///     while let Some(datagram) = arrival.take() {
///         bytes += datagram.size();
///     }
///     bytes
/// }
/// ```
///
/// # Invariants
///
/// - `skb` is a buffer of `end` bytes that nothing else uses during `'a`.
/// - `offset <= end`. Unless it is empty, `run` is the buffer's bytes from `offset` on.
/// - `runs` continues after `run`, and is `None` once the buffer may have been changed.
pub struct Arrival<'a> {
    skb: *mut bindings::sk_buff,
    headers: Headers,
    pub(super) vlan: Option<u16>,
    datagram_len: usize,
    offset: usize,
    end: usize,
    run: Run,
    runs: Option<Runs>,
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
        const UDP: usize = size_of::<UdpHeader>();

        // SAFETY: The buffer is ours. `runs` is given up before the buffer is changed.
        let (mut run, runs, end) = unsafe { (Run::head(skb), Runs::new(skb), (*skb).len as usize) };
        let udp = Some(run.take(UDP)).filter(|udp| udp.len == UDP)?.start;
        // SAFETY: IP and UDP have pulled their headers into the linear part.
        let headers =
            unsafe { Headers::read(raw.network_header, raw.network_header_len as usize, udp) }?;
        let len = end - UDP;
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
            end,
            run,
            runs: Some(runs),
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

    /// Whether [`Arrival::take`] had to copy the buffer.
    #[inline]
    pub fn was_linearized(&self) -> bool {
        self.runs.is_none()
    }

    /// The next datagram.
    ///
    /// If it is in too many pieces, or in pages that a process can write to, the whole buffer is
    /// first copied into one piece. If there is no memory for that, this returns `None` although
    /// some datagrams are [left](Arrival::left).
    #[inline]
    pub fn take(&mut self) -> Option<Datagram<'_>> {
        let left = self.left.checked_sub(1)?;
        let len = self.datagram_len.min(self.end - self.offset);
        if len > self.run.len {
            return self.take_across_runs(len);
        }
        // INVARIANT: The offset advances with the run.
        (self.offset, self.left) = (self.offset + len, left);
        // SAFETY: Only `take` changes the buffer, and the result borrows from `self`.
        Some(Datagram::Whole(unsafe { self.run.take(len).as_slice() }))
    }

    fn take_across_runs(&mut self, len: usize) -> Option<Datagram<'_>> {
        // SAFETY: Only `take` changes the buffer, and the result borrows from `self`.
        let datagram = unsafe {
            match self.gather(len) {
                Some(pieces) => match pieces.slices() {
                    [whole] => Datagram::Whole(whole),
                    _ => Datagram::Scattered(pieces),
                },
                None => Datagram::Whole(self.linearize()?.take(len).as_slice()),
            }
        };
        // INVARIANT: The run has advanced by as much.
        (self.offset, self.left) = (self.offset + len, self.left - 1);
        Some(datagram)
    }

    /// Takes `len` bytes from this run and those after it. After a failure, the run is not at the
    /// offset until [`Arrival::linearize`] is called.
    ///
    /// # Safety
    ///
    /// The buffer is neither changed nor freed during `'b`.
    unsafe fn gather<'b>(&mut self, mut len: usize) -> Option<Pieces<'b>> {
        let mut pieces = Pieces::default();
        loop {
            let piece = self.run.take(len);
            // SAFETY: The caller guarantees it.
            pieces.push(unsafe { piece.as_slice() })?;
            len -= piece.len;
            if len == 0 {
                return Some(pieces);
            }
            self.run = self.runs.as_mut()?.next()?;
        }
    }

    /// Copies the buffer into its linear part, and makes the run all that is left of that.
    #[cold]
    fn linearize(&mut self) -> Option<&mut Run> {
        // INVARIANT: Neither refers to the old layout.
        (self.runs, self.run.len) = (None, 0);
        // SAFETY: The buffer is ours. The slices that this invalidates borrowed from `self`, so they
        // are gone.
        self.run =
            unsafe { (bindings::skb_linearize(self.skb) == 0).then(|| Run::head(self.skb)) }?;
        self.run.take(self.offset);
        Some(&mut self.run)
    }
}
