// SPDX-License-Identifier: GPL-2.0

//! Outgoing datagrams, several to a socket buffer.
//!
//! A GSO batch crosses the network stack once. The card segments it into datagrams, or the kernel
//! does if the card cannot; a receiver on this host may take it whole. The first datagram is the
//! buffer's linear part. The others are packed into chunks of pages, none across two chunks, so
//! that each can be written, summed and read as one slice.
//!
//! C header: [`include/linux/skbuff.h`](srctree/include/linux/skbuff.h)

use crate::base::{sync::Bh, Span};
use core::{
    marker::PhantomData,
    mem::ManuallyDrop,
    ptr::{self, null_mut},
};
use kernel::{alloc::AllocError, page::PAGE_SIZE};

/// The most payload in a batch: with any headers, still below the stack's limit of 64 KiB.
pub(super) const MAX_LEN: usize = 65_000;
/// The most datagrams in a batch; every kernel and card that segments UDP takes this many.
pub(super) const MAX_DATAGRAMS: u16 = 64;
/// `PAGE_ALLOC_COSTLY_ORDER`: the largest allocation that the page allocator keeps ready per CPU.
const CHUNK_ORDER: u32 = 3;
/// Room for an IPv6 header, a UDP header and a tagged Ethernet header.
const HEADROOM: u32 = 96;

/// Datagrams of one length, of which the last may be shorter.
///
/// # Examples
///
/// ```
/// use rdma::{base::sync::Bh, soft::net::GsoBatch};
///
/// fn cut<'a>(bh: &'a Bh, message: &[u8]) -> Result<GsoBatch<'a>> {
///     let mut batch = GsoBatch::new(bh, message.len().min(1024))?;
///     for part in message.chunks(1024) {
///         let mut slot = batch.slot(part.len())?;
///         if !(slot.put(part) && slot.commit()) {
///             return Err(EINVAL);
///         }
///     }
///     Ok(batch)
/// }
/// ```
///
/// # Invariants
///
/// - `skb` is a buffer that this value owns, with `HEADROOM` before a linear part of `datagram_len`
///   bytes.
/// - `page` is null or a compound page that this value owns, which is mapped at `chunk`. `chunks`
///   counts those ever allocated, and is at most `MAX_SKB_FRAGS`.
/// - `room` bytes at `cursor` are writable. They are the linear part while `count` is zero, and
///   later, unless `room` is zero, the end of `chunk`.
/// - The `len` bytes of the `count` datagrams are initialised, and `len <= MAX_LEN`. They are the
///   linear part, the buffer's fragments, and `chunk` up to `cursor`.
pub struct GsoBatch<'a> {
    skb: *mut bindings::sk_buff,
    page: *mut bindings::page,
    chunk: *mut u8,
    chunks: u32,
    cursor: *mut u8,
    room: usize,
    datagram_len: usize,
    len: usize,
    count: u16,
    /// Set by a shorter datagram, which has to be the last.
    ended: bool,
    bh: PhantomData<&'a Bh>,
}

/// A finished batch.
///
/// # Invariants
///
/// The holder owns `skb`, which has `HEADROOM` and then `count` datagrams of `len` bytes in all.
pub(super) struct Sealed {
    pub(super) skb: *mut bindings::sk_buff,
    pub(super) len: usize,
    pub(super) datagram_len: u16,
    pub(super) count: u16,
}

impl<'a> GsoBatch<'a> {
    /// Starts a batch whose first datagram will have `datagram_len` bytes.
    #[inline]
    pub fn new(_: &'a Bh, datagram_len: usize) -> Result<Self, AllocError> {
        if !(1..=MAX_LEN).contains(&datagram_len) {
            return Err(AllocError);
        }
        // SAFETY: It has no preconditions.
        let skb = unsafe { bindings::alloc_skb_atomic(HEADROOM + datagram_len as u32) };
        if skb.is_null() {
            return Err(AllocError);
        }
        // SAFETY: The buffer is empty, and has room for both.
        let cursor = unsafe { bindings::skb_reserve_and_put(skb, HEADROOM, datagram_len as u32) };
        // INVARIANT: `cursor` is the linear part of the new buffer.
        Ok(Self {
            skb,
            page: null_mut(),
            chunk: null_mut(),
            chunks: 0,
            cursor,
            room: datagram_len,
            datagram_len,
            len: 0,
            count: 0,
            ended: false,
            bh: PhantomData,
        })
    }

    /// The number of datagrams so far.
    #[inline]
    pub fn count(&self) -> u16 {
        self.count
    }

    /// The bytes of payload so far.
    #[inline]
    pub fn payload_len(&self) -> usize {
        self.len
    }

    /// Whether a datagram of `len` bytes can come next.
    #[inline]
    pub fn accepts(&self, len: usize) -> bool {
        if self.count == 0 {
            return len == self.datagram_len;
        }
        !self.ended
            && (1..=self.datagram_len).contains(&len)
            && self.len + len <= MAX_LEN
            && self.count < MAX_DATAGRAMS
            && (len <= self.room || self.chunks < bindings::MAX_SKB_FRAGS)
    }

    /// Makes room for the next datagram. Fails if the batch does not [accept](GsoBatch::accepts) it.
    #[inline]
    pub fn slot(&mut self, len: usize) -> Result<Slot<'_, 'a>, AllocError> {
        if !self.accepts(len) {
            return Err(AllocError);
        }
        if len > self.room {
            self.next_chunk(len)?;
        }
        // INVARIANT: There is room, and nothing is filled.
        Ok(Slot {
            start: self.cursor,
            batch: self,
            len,
            filled: 0,
        })
    }

    /// Moves on to a chunk of at least `len` bytes: if possible, one for all that may follow.
    fn next_chunk(&mut self, len: usize) -> Result<(), AllocError> {
        let order_of = |len: usize| len.div_ceil(PAGE_SIZE).next_power_of_two().ilog2();
        let least = order_of(len);
        let rest = (MAX_LEN - self.len).min(len * usize::from(MAX_DATAGRAMS - self.count));
        let best = order_of(rest).min(CHUNK_ORDER).max(least);

        self.give_chunk();
        for order in [best, least] {
            // SAFETY: It has no preconditions.
            self.page = unsafe { bindings::alloc_compound_atomic(order) };
            if !self.page.is_null() {
                // SAFETY: The page is allocated, and not from high memory.
                let chunk = unsafe { bindings::compound_address(self.page) };
                // INVARIANT: The caller has checked that there may be one more chunk.
                self.chunks += 1;
                (self.chunk, self.cursor, self.room) = (chunk, chunk, PAGE_SIZE << order);
                return Ok(());
            }
        }
        Err(AllocError)
    }

    /// Hands the current chunk, if there is one, over to the buffer.
    #[inline]
    fn give_chunk(&mut self) {
        if !self.page.is_null() {
            let used = self.cursor.addr() - self.chunk.addr();
            // SAFETY: By the invariants we own both, the buffer has a free fragment, and `used`
            // bytes are initialised.
            unsafe {
                match used {
                    0 => bindings::compound_put(self.page),
                    _ => bindings::skb_append_compound(self.skb, self.page, used as u32),
                }
            };
            (self.page, self.room) = (null_mut(), 0);
        }
    }

    /// Gives up the buffer, unless there is no datagram in it.
    #[inline]
    pub(super) fn seal(self) -> Option<Sealed> {
        if self.count == 0 {
            return None;
        }
        let mut batch = ManuallyDrop::new(self);
        batch.give_chunk();
        Some(Sealed {
            skb: batch.skb,
            len: batch.len,
            datagram_len: batch.datagram_len as u16,
            count: batch.count,
        })
    }
}

impl Drop for GsoBatch<'_> {
    fn drop(&mut self) {
        self.give_chunk();
        // SAFETY: We own the buffer, and bottom halves are off for `'a`.
        unsafe { bindings::napi_consume_skb(self.skb, 1) };
    }
}

/// The place of a batch's next datagram. Dropping it leaves the batch as it was.
///
/// # Invariants
///
/// `start` is the batch's cursor, the batch accepts and has room for `len` bytes, and the first
/// `filled` of them are initialised.
pub struct Slot<'t, 'a> {
    batch: &'t mut GsoBatch<'a>,
    start: *mut u8,
    len: usize,
    filled: usize,
}

impl Slot<'_, '_> {
    /// The datagram's index in its batch.
    #[inline]
    pub fn index(&self) -> u16 {
        self.batch.count
    }

    /// The number of bytes still to be written.
    #[inline]
    pub fn remaining(&self) -> usize {
        self.len - self.filled
    }

    /// The bytes written so far.
    #[inline]
    pub fn filled(&self) -> &[u8] {
        // SAFETY: By the invariant they are initialised, and only this slot can change them.
        unsafe { core::slice::from_raw_parts(self.start, self.filled) }
    }

    /// # Safety
    ///
    /// `from` is readable for `len` bytes, none of which is in this slot.
    #[inline(always)]
    unsafe fn append(&mut self, from: *const u8, len: usize) -> bool {
        let fits = len <= self.remaining();
        if fits {
            // SAFETY: There is room for `len` more bytes, and the caller vouches for the source.
            unsafe { ptr::copy_nonoverlapping(from, self.start.add(self.filled), len) };
            self.filled += len;
        }
        fits
    }

    /// Appends `bytes` and returns true, or returns false if they do not fit.
    #[inline(always)]
    pub fn put(&mut self, bytes: &[u8]) -> bool {
        // SAFETY: The slice is readable, and cannot borrow from `self`.
        unsafe { self.append(bytes.as_ptr(), bytes.len()) }
    }

    /// Like [`Slot::put`], from shared memory.
    #[inline]
    pub fn put_span(&mut self, span: &Span<'_>) -> bool {
        // SAFETY: A span is readable, and the slot is memory that nothing else has.
        unsafe { self.append(span.as_ptr(), span.len()) }
    }

    /// Adds the datagram to the batch and returns true, or returns false if it is not complete.
    #[inline]
    pub fn commit(self) -> bool {
        let complete = self.remaining() == 0;
        if complete {
            // INVARIANT: The batch accepts `len` bytes, which are initialised at its cursor.
            let batch = self.batch;
            batch.cursor = self.start.wrapping_add(self.len);
            batch.room -= self.len;
            batch.len += self.len;
            batch.count += 1;
            batch.ended = self.len < batch.datagram_len;
        }
        complete
    }
}
