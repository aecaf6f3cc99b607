// SPDX-License-Identifier: GPL-2.0

//! The next hop of a route, whose hardware address ARP or neighbour discovery finds.
//!
//! C header: [`include/net/neighbour.h`](srctree/include/net/neighbour.h)

use core::{marker::PhantomData, ptr::NonNull};
use kernel::sync::rcu;

/// An entry of the neighbour table. It holds its device, so it lasts one RCU read section at most.
///
/// # Invariants
///
/// This value holds a reference to the entry.
pub(super) struct Neighbour<'a>(NonNull<bindings::neighbour>, PhantomData<&'a rcu::Guard>);

impl Neighbour<'_> {
    /// # Safety
    ///
    /// `raw` is null, or an entry to which the caller gives up a reference.
    #[inline]
    pub(super) unsafe fn from_raw(raw: *mut bindings::neighbour) -> Option<Self> {
        // INVARIANT: The caller guarantees it.
        NonNull::new(raw).map(|raw| Self(raw, PhantomData))
    }

    /// Whether the hardware address is known. Until it is, packets wait in the entry's own queue.
    #[inline]
    pub(super) fn is_resolved(&self) -> bool {
        // SAFETY: We hold the entry, and the read is a `READ_ONCE`.
        let state = unsafe { (&raw const (*self.0.as_ptr()).nud_state).read_volatile() };
        state & bindings::NUD_VALID != 0
    }

    /// The hardware address, if it is known. Like sending through the entry, this marks it as in
    /// use and has a stale address confirmed.
    pub(super) fn use_address(&self) -> Option<[u8; bindings::MAX_ADDR_LEN as usize]> {
        let mut address = [0; bindings::MAX_ADDR_LEN as usize];
        // SAFETY: We hold the entry, and no hardware address is longer than the array.
        unsafe {
            if bindings::neigh_use(self.0.as_ptr()) != 0 {
                return None;
            }
            bindings::neigh_copy_address(self.0.as_ptr(), address.as_mut_ptr());
        }
        Some(address)
    }

    /// The bytes of memory held by the packets that wait for the hardware address.
    #[inline]
    pub(super) fn waiting(&self) -> usize {
        // SAFETY: We hold the entry, and the read is a `READ_ONCE`.
        unsafe { (&raw const (*self.0.as_ptr()).arp_queue_len_bytes).read_volatile() as usize }
    }
}

impl Drop for Neighbour<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: By the invariant the reference is ours.
        unsafe { bindings::neigh_release(self.0.as_ptr()) };
    }
}
