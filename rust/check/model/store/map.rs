// SPDX-License-Identifier: GPL-2.0

//! A hash table.
//!
//! Its entries lie side by side, and those of one bucket are chained by their indices. So an entry
//! needs no allocation of its own, which is dear under KASAN and kmemleak, and a walk over a table
//! that was once large costs only as much as is left in it.

use super::{
    table::{Lazy, Table},
    NoMemory,
};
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

/// What a [`Map`] has from its first entry on.
struct Chains<K, V> {
    entries: Table<Entry<K, V>>,
    /// The first entry of each chain. There are none, or a power of two.
    buckets: Table<Link>,
}

impl<K, V> Default for Chains<K, V> {
    fn default() -> Self {
        let (entries, buckets) = Default::default();
        Self { entries, buckets }
    }
}

impl<K: Key, V> Chains<K, V> {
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
        for index in 0..self.entries.len() {
            self.link(index);
        }
        Ok(())
    }

    /// Adds an entry for a `key` that has none.
    fn add(&mut self, key: K, value: V) -> Result<(), NoMemory> {
        let (index, next) = (self.entries.len(), END);
        if index >= self.buckets.len() {
            self.grow()?;
        }
        self.entries.push(Entry { key, value, next })?;
        self.link(index);
        Ok(())
    }

    /// The last entry moves into the place of the one that goes.
    fn remove(&mut self, key: K) -> Option<V> {
        let (index, _) = self.find(key)?;
        let last = self.entries.len() - 1;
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
}

/// A hash table.
pub struct Map<K, V>(Lazy<Chains<K, V>>);

impl<K, V> Default for Map<K, V> {
    fn default() -> Self {
        Self(Lazy::default())
    }
}

impl<K: Key, V> Map<K, V> {
    /// Adds or replaces an entry.
    pub fn insert(&mut self, key: K, value: V) -> Result<(), NoMemory> {
        if let Some(old) = self.get_mut(key) {
            *old = value;
            return Ok(());
        }
        self.0.get_or_make()?.add(key, value)
    }

    /// The value of `key`.
    pub fn get(&self, key: K) -> Option<&V> {
        let (_, entry) = self.0.get()?.find(key)?;
        Some(&entry.value)
    }

    /// The value of `key`, to be changed.
    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        let chains = self.0.get_mut()?;
        let (index, _) = chains.find(key)?;
        Some(&mut chains.entries.get_mut(index)?.value)
    }

    /// Takes the entry of `key` out.
    pub fn remove(&mut self, key: K) -> Option<V> {
        self.0.get_mut()?.remove(key)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.get().map_or(0, |chains| chains.entries.len())
    }

    /// Its entries, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        (0..).map_while(|index| {
            let entry = self.0.get()?.entries.get(index)?;
            Some((entry.key, &entry.value))
        })
    }

    /// As [`Map::iter`], with values that can be changed.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (K, &mut V)> {
        let mut entries = self.0.get_mut().map(|chains| chains.entries.iter_mut());
        core::iter::from_fn(move || {
            let entry = entries.as_mut()?.next()?;
            Some((entry.key, &mut entry.value))
        })
    }
}
