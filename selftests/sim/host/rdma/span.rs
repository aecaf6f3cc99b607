// SPDX-License-Identifier: GPL-2.0

//! Shared memory, as cells.

use core::{cell::Cell, iter::zip};

#[derive(Clone, Copy)]
pub struct Span<'a>(pub &'a [Cell<u8>]);

impl Span<'_> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(self, len: usize) -> Self {
        Self(&self.0[..len.min(self.len())])
    }

    pub fn skip(self, len: usize) -> Self {
        Self(&self.0[len.min(self.len())..])
    }

    pub fn read(&self, to: &mut [u8]) -> usize {
        zip(&mut *to, self.0).for_each(|(to, from)| *to = from.get());
        self.len().min(to.len())
    }

    pub fn write_in_order(&self, from: &[u8]) -> usize {
        zip(self.0, from).for_each(|(to, from)| to.set(*from));
        self.len().min(from.len())
    }

    pub fn copy_in_order(&self, from: &Span<'_>) -> usize {
        zip(self.0, from.0).for_each(|(to, from)| to.set(from.get()));
        self.len().min(from.len())
    }

    pub fn copy_from(&self, from: &Span<'_>) -> usize {
        self.copy_in_order(from)
    }

    /// Replaces the first word by what `f` makes of it, and returns what it was.
    fn update(&self, f: impl FnOnce(u64) -> u64) -> Option<u64> {
        let mut bytes = [0; 8];
        let old = (self.read(&mut bytes) == 8).then(|| u64::from_ne_bytes(bytes))?;
        self.write_in_order(&f(old).to_ne_bytes());
        Some(old)
    }

    pub fn compare_swap(&self, compare: u64, swap: u64) -> Option<u64> {
        self.update(|old| if old == compare { swap } else { old })
    }

    pub fn fetch_add(&self, add: u64) -> Option<u64> {
        self.update(|old| old.wrapping_add(add))
    }

    pub fn store(&self, value: u64) -> Option<()> {
        self.update(|_| value).map(drop)
    }
}
