// SPDX-License-Identifier: GPL-2.0

//! A hash table.
//!
//! Its entries lie side by side, and those of one bucket are chained by their indices. So an entry
//! needs no allocation of its own, which is dear under KASAN and kmemleak, and a walk over a table
//! that was once large costs only as much as is left in it.

use super::{table::Table, NoMemory};
use core::mem::replace;

/// What a [`Map`] can be indexed by.
pub trait Key: Copy + Eq {
    /// A number that differs between most keys.
    fn bits(self) -> u64;
}

impl Key for u64 {
    fn bits(self) -> u64 {
        self
    }
}

impl Key for u32 {
    fn bits(self) -> u64 {
        self.into()
    }
}

impl<A: Key, B: Key> Key for (A, B) {
    fn bits(self) -> u64 {
        self.0.bits().rotate_left(32) ^ self.1.bits()
    }
}

/// The index of an entry, or [`END`].
type Link = usize;

/// Ends a chain. No entry has this index.
const END: Link = usize::MAX;

struct Entry<K, V> {
    key: K,
    value: V,
    next: Link,
}

/// A hash table.
pub struct Map<K, V> {
    entries: Table<Entry<K, V>>,
    /// The first entry of each chain. There are none, or a power of two.
    buckets: Table<Link>,
}

impl<K, V> Default for Map<K, V> {
    fn default() -> Self {
        let (entries, buckets) = Default::default();
        Self { entries, buckets }
    }
}

impl<K: Key, V> Map<K, V> {
    fn bucket(&self, key: K) -> usize {
        let mixed = (key.bits() ^ key.bits() >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        mixed as usize & self.buckets.len().wrapping_sub(1)
    }

    fn find(&self, key: K) -> Option<(Link, &Entry<K, V>)> {
        let mut index = *self.buckets.get(self.bucket(key))?;
        loop {
            let entry = self.entries.get(index)?;
            if entry.key == key {
                return Some((index, entry));
            }
            index = entry.next;
        }
    }

    /// Puts the entry at `index` at the head of its chain.
    fn link(&mut self, index: Link) -> Option<()> {
        let bucket = self.bucket(self.entries.get(index)?.key);
        self.entries.get_mut(index)?.next = replace(self.buckets.get_mut(bucket)?, index);
        Some(())
    }

    /// Takes the entry at `index` out of its chain.
    fn unlink(&mut self, index: Link) -> Option<()> {
        let &Entry { key, next, .. } = self.entries.get(index)?;
        let mut link = self.buckets.get_mut(self.bucket(key))?;
        while *link != index {
            let earlier = *link;
            link = &mut self.entries.get_mut(earlier)?.next;
        }
        *link = next;
        Some(())
    }

    fn grow(&mut self) -> Result<(), NoMemory> {
        let mut buckets = Table::default();
        for _ in 0..(self.buckets.len() * 2).max(8) {
            buckets.push(END)?;
        }
        self.buckets = buckets;
        for index in 0..self.len() {
            self.link(index);
        }
        Ok(())
    }

    /// Adds or replaces an entry.
    pub fn insert(&mut self, key: K, value: V) -> Result<(), NoMemory> {
        if let Some(old) = self.get_mut(key) {
            *old = value;
            return Ok(());
        }
        let (index, next) = (self.len(), END);
        if index >= self.buckets.len() {
            self.grow()?;
        }
        self.entries.push(Entry { key, value, next })?;
        self.link(index);
        Ok(())
    }

    /// The value of `key`.
    pub fn get(&self, key: K) -> Option<&V> {
        let (_, entry) = self.find(key)?;
        Some(&entry.value)
    }

    /// The value of `key`, to be changed.
    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        let (index, _) = self.find(key)?;
        Some(&mut self.entries.get_mut(index)?.value)
    }

    /// Takes the entry of `key` out. The last entry moves into its place.
    pub fn remove(&mut self, key: K) -> Option<V> {
        let (index, _) = self.find(key)?;
        let last = self.len() - 1;
        self.unlink(index);
        if index == last {
            return Some(self.entries.pop()?.value);
        }
        self.unlink(last);
        let moved = self.entries.pop()?;
        let removed = replace(self.entries.get_mut(index)?, moved);
        self.link(index);
        Some(removed.value)
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Its entries, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        self.entries.iter().map(|entry| (entry.key, &entry.value))
    }

    /// As [`Map::iter`], with values that can be changed.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (K, &mut V)> {
        (self.entries.iter_mut()).map(|entry| (entry.key, &mut entry.value))
    }
}
