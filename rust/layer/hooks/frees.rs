// SPDX-License-Identifier: GPL-2.0

//! Tells the model when the program frees a block of memory that a region starts with.
//!
//! `free` is called with any lock held, the dynamic linker's too, so it must not wait for the model
//! unless the block is a region's. A table that needs no lock says whether it is. Two regions that
//! hash alike share one place, and the earlier one is not followed.

use super::originals::spread;
use crate::{process::heap, state};
use check::model::Handle;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

const BITS: u32 = 12;

/// The address of a region's first byte, and the region.
static REGIONS: [(AtomicU64, AtomicU64); 1 << BITS] =
    [const { (AtomicU64::new(0), AtomicU64::new(0)) }; 1 << BITS];

fn place(address: u64) -> &'static (AtomicU64, AtomicU64) {
    &REGIONS[spread(Handle(address), BITS)]
}

pub(super) fn follow(address: u64, region: Handle) {
    place(address).1.store(region.0, Relaxed);
    place(address).0.store(address, Relaxed);
}

/// Returns the region that was followed at `address`.
pub(super) fn unfollow(address: u64) -> Option<Handle> {
    let (start, region) = place(address);
    if address == 0 || start.load(Relaxed) != address {
        return None;
    }
    start.store(0, Relaxed);
    Some(Handle(region.load(Relaxed)))
}

#[no_mangle]
unsafe extern "C" fn free(block: usize) {
    if let Some(region) = unfollow(block as u64) {
        state::feed(|state| {
            state.model.freeing(&mut state.recorder, region);
            Ok(())
        });
    }
    // SAFETY: The argument is that of the program's `free`.
    unsafe { heap::free_or_hold(block) }
}
