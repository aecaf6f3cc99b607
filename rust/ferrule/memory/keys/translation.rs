// SPDX-License-Identifier: GPL-2.0

//! An emulation of the translation cache that a device with ATS has.
//!
//! No PCI transaction takes place, and nothing gets faster. What is real is the duty: keys with the
//! ATS bit take their addresses from here, so a missed flush sends data to the wrong place.

use crate::counters::{Counter, Counters};
use kernel::{page::PAGE_SIZE, prelude::*, sync::Arc};
use rdma::base::sync::{new_spinlock_bh, Bh, SpinLockBh};

/// The cache is direct-mapped, and an entry covers one page at most.
const ENTRIES: usize = 2048;
const PAGE: u64 = PAGE_SIZE as u64;

/// `len` bytes from offset `start` of a region, which lie together at `address` on the bus.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) start: u64,
    pub(crate) len: u64,
    pub(crate) address: u64,
}

impl Extent {
    /// The page around `offset`, for a region whose bus addresses are its offsets plus `base`.
    pub(crate) fn linear(offset: u64, base: u64) -> Self {
        let start = offset - offset % PAGE;
        Self {
            start,
            len: PAGE,
            address: base.wrapping_add(start),
        }
    }

    /// The address of `offset` and the bytes that follow it, if it is inside.
    fn at(&self, offset: u64) -> Option<(u64, u64)> {
        let skip = offset
            .checked_sub(self.start)
            .filter(|skip| *skip < self.len)?;
        Some((self.address.wrapping_add(skip), self.len - skip))
    }

    /// The part in the same page of the region as `offset`, which is inside.
    fn page_at(&self, offset: u64) -> Self {
        let start = self.start.max(offset - offset % PAGE);
        let skip = start - self.start;
        Self {
            start,
            len: (self.len - skip).min(PAGE - start % PAGE),
            address: self.address.wrapping_add(skip),
        }
    }
}

/// The address of `offset`, and how many of `len` bytes lie together there, by the extents of
/// `walk`.
pub(crate) fn gather(
    offset: u64,
    len: usize,
    mut walk: impl FnMut(u64) -> Option<Extent>,
) -> Option<(u64, usize)> {
    let (address, mut run) = walk(offset)?.at(offset)?;
    while run < len as u64 {
        let next = offset.checked_add(run)?;
        match walk(next).and_then(|extent| extent.at(next)) {
            Some((at, more)) if at == address.wrapping_add(run) => run += more,
            _ => break,
        }
    }
    Some((address, run.min(len as u64) as usize))
}

#[derive(Clone, Copy, Default)]
struct Entry {
    /// The index of the key. Like a device, the cache knows nothing of variants.
    tag: u32,
    extent: Extent,
}

#[pin_data]
pub(crate) struct Translations {
    #[pin]
    entries: SpinLockBh<KVVec<Entry>>,
    counters: Arc<Counters>,
}

impl Translations {
    pub(crate) fn new(capable: bool, counters: Arc<Counters>) -> Result<Arc<Self>> {
        let size = if capable { ENTRIES } else { 0 };
        let entries = KVVec::from_elem(Entry::default(), size, GFP_KERNEL)?;
        let this = pin_init!(Self {
            entries <- new_spinlock_bh!(entries),
            counters,
        });
        Arc::pin_init(this, GFP_KERNEL)
    }

    /// Like [`gather`], but asks `walk` only about the pages that are not cached under `tag`.
    pub(crate) fn gather(
        &self,
        bh: &Bh,
        tag: u32,
        offset: u64,
        len: usize,
        walk: impl Fn(u64) -> Option<Extent>,
    ) -> Option<(u64, usize)> {
        let mut entries = self.entries.lock(bh);
        gather(offset, len, |offset| {
            // The factor is odd and spreads the regions of neighbouring keys apart.
            let place = (offset / PAGE).wrapping_add(u64::from(tag) * 1265) as usize % ENTRIES;
            let entry = entries.get_mut(place)?;
            if entry.tag == tag && entry.extent.at(offset).is_some() {
                self.counters.inc(Counter::AtsHits);
            } else {
                self.counters.inc(Counter::AtsMisses);
                let extent = walk(offset).filter(|extent| extent.at(offset).is_some())?;
                let extent = extent.page_at(offset);
                *entry = Entry { tag, extent };
            }
            Some(entry.extent)
        })
    }

    /// Forgets every translation of one key.
    pub(crate) fn flush(&self, tag: u32) {
        self.entries.with(|entries| {
            for entry in entries.iter_mut().filter(|entry| entry.tag == tag) {
                *entry = Entry::default();
            }
        });
        self.counters.inc(Counter::AtsFlushes);
    }
}

#[kunit_tests(ferrule_memory_translation)]
mod tests {
    use super::*;

    #[test]
    fn a_run_ends_where_addresses_jump() {
        let walk = |offset| {
            Some(Extent::linear(
                offset,
                if offset < 3 * PAGE { 100 } else { 0 },
            ))
        };
        assert_eq!(gather(5, 10, walk), Some((105, 10)));
        assert_eq!(
            gather(5, 8 * PAGE_SIZE, walk),
            Some((105, 3 * PAGE_SIZE - 5))
        );
        assert_eq!(gather(5, 10, |_| None), None);
    }

    #[test]
    fn a_translation_is_stale_until_its_key_is_flushed() -> Result {
        let counters = Arc::new(Counters::new()?, GFP_KERNEL)?;
        let cache = Translations::new(true, counters.clone())?;
        let translate = |tag, base| {
            let walk = |offset| Some(Extent::linear(offset, base));
            cache.gather(&Bh::disable(), tag, 8, 8, walk)
        };
        assert_eq!(translate(1, 0x1000), Some((0x1008, 8)));
        assert_eq!(translate(2, 0x2000), Some((0x2008, 8)));
        assert_eq!(translate(1, 0x9000), Some((0x1008, 8)));
        cache.flush(1);
        assert_eq!(translate(1, 0x9000), Some((0x9008, 8)));
        assert_eq!(translate(2, 0x9000), Some((0x2008, 8)));
        let counts = [Counter::AtsHits, Counter::AtsMisses, Counter::AtsFlushes];
        assert_eq!(
            counts.map(|counter| counters.read(counter as usize)),
            [2, 3, 1]
        );
        Ok(())
    }
}
