// SPDX-License-Identifier: GPL-2.0

//! From a key to its region, in two loads and with no lock.

use crate::ids::Key;
use kernel::{prelude::*, sync::SetOnce};
use rdma::mem::{Published, Section};

/// How many slots there can be: room for every region, window and idle key.
pub(crate) const SLOTS: u32 = 1 << 20;
const CHUNK: usize = 512;

/// The live regions by index. Chunks appear as indices are first used, and then stay.
pub(crate) struct KeyTable<R>(KVVec<SetOnce<KVec<Published<R>>>>);

impl<R> KeyTable<R> {
    pub(crate) fn new() -> Result<Self> {
        let count = SLOTS as usize / CHUNK;
        let mut chunks = KVVec::with_capacity(count, GFP_KERNEL)?;
        (0..count).try_for_each(|_| chunks.push_within_capacity(SetOnce::new()))?;
        Ok(Self(chunks))
    }

    #[inline]
    fn slot(&self, index: u32) -> Option<&Published<R>> {
        let index = index as usize;
        self.0.get(index / CHUNK)?.as_ref()?.get(index % CHUNK)
    }

    /// The region in the slot that `key` names, whatever its variant.
    #[inline]
    pub(crate) fn get<'s>(&'s self, section: &'s Section<'_>, key: Key) -> Option<&'s R> {
        self.slot(key.index())?.get(section)
    }

    /// Makes sure that slot `index` exists. The key cache serialises the calls.
    pub(crate) fn prepare(&self, index: u32) -> Result {
        let place = self.0.get(index as usize / CHUNK).ok_or(ENOMEM)?;
        if place.as_ref().is_none() {
            let mut chunk = KVec::with_capacity(CHUNK, GFP_KERNEL)?;
            (0..CHUNK).try_for_each(|_| chunk.push_within_capacity(Published::default()))?;
            place.populate(chunk);
        }
        Ok(())
    }

    /// Makes a region's key work. Its slot was prepared when the cache handed it out.
    pub(crate) fn insert(&self, key: Key, region: KBox<R>) {
        if let Some(slot) = self.slot(key.index()) {
            slot.replace(Some(region));
        }
    }

    /// Makes a key stop working, waits for the holds on it, and returns its region.
    pub(crate) fn remove(&self, key: Key) -> Option<KBox<R>> {
        self.slot(key.index())?.replace(None)
    }
}
