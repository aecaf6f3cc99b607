// SPDX-License-Identifier: GPL-2.0

//! The layer's allocator, and keeping the memory of destroyed objects from being freed.
//!
//! An inline verb such as `ibv_poll_cq` reads its object before the layer is called. For a use
//! after the destroy to be reported, and not just to crash, that memory must stay as it was. So the
//! layer stands in for `free`, and holds back the one block that a destroy is expected to free.

use super::linker::Next;
use core::{
    alloc::{GlobalAlloc, Layout},
    mem::transmute,
    ptr::null_mut,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

/// The layer's own memory is glibc's. In a sanitizer's heap it would take the place of blocks that
/// the program has just freed, and hide their later use.
static OWN_MALLOC: Next = Next::new(c"__libc_malloc");
static OWN_FREE: Next = Next::new(c"__libc_free");
static FREE: Next = Next::new(c"free");

/// The blocks that destroys in progress are expected to free, each with [`CAUGHT`] once it has.
static EXPECTED: [AtomicUsize; 16] = [const { AtomicUsize::new(0) }; 16];
/// How many of those slots are taken.
static EXPECTING: AtomicUsize = AtomicUsize::new(0);
const CAUGHT: usize = 1;

/// # Safety
///
/// As for `free`.
unsafe fn really_free(block: usize) {
    // SAFETY: That is `free`, and by the contract.
    unsafe { transmute::<usize, unsafe extern "C" fn(usize)>(FREE.in_libc())(block) }
}

/// Frees a block of the program's, unless a destroy in progress is to hold it back.
///
/// # Safety
///
/// As for `free`.
#[inline]
pub(crate) unsafe fn free_or_hold(block: usize) {
    let catch = |slot: &AtomicUsize| {
        slot.compare_exchange(block, block | CAUGHT, Relaxed, Relaxed)
            .is_ok()
    };
    if EXPECTING.load(Relaxed) == 0 || block == 0 || !EXPECTED.iter().any(catch) {
        // SAFETY: By the contract.
        unsafe { really_free(block) }
    }
}

/// A block that its owner has freed. Dropping this gives it back to the allocator.
pub(crate) struct Held(usize);

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: `free` was called for it, and did not pass that on.
        unsafe { really_free(self.0) }
    }
}

/// Runs `destroy`, and holds `block` back if that frees it. A program with an allocator of its own
/// does not call the layer's `free`.
pub(crate) fn holding<T>(block: usize, destroy: impl FnOnce() -> T) -> (T, Option<Held>) {
    let take = |slot: &&AtomicUsize| slot.compare_exchange(0, block, Relaxed, Relaxed).is_ok();
    let Some(slot) = EXPECTED.iter().find(take) else {
        return (destroy(), None);
    };
    EXPECTING.fetch_add(1, Relaxed);
    let result = destroy();
    EXPECTING.fetch_sub(1, Relaxed);
    if slot.swap(0, Relaxed) & CAUGHT == 0 {
        return (result, None);
    }
    (result, Some(Held(block)))
}

struct Malloc;

// SAFETY: `malloc` aligns to 16 bytes, and more is refused.
unsafe impl GlobalAlloc for Malloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() > 16 {
            return null_mut();
        }
        // Some allocators align a block to no more than its size.
        let size = layout.size().max(layout.align());
        // SAFETY: That is `malloc`.
        unsafe {
            transmute::<usize, unsafe extern "C" fn(usize) -> *mut u8>(OWN_MALLOC.in_libc())(size)
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: It is from the `malloc` that goes with this `free`.
        unsafe { transmute::<usize, unsafe extern "C" fn(*mut u8)>(OWN_FREE.in_libc())(block) }
    }
}

#[global_allocator]
static ALLOCATOR: Malloc = Malloc;
