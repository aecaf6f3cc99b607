// SPDX-License-Identifier: GPL-2.0

//! An index of address ranges, which may overlap one another.
//!
//! Addresses are cut into cells of several sizes. A range is filed under its first byte, in the
//! smallest cells that are at least as long as it is. So whatever overlaps an address is filed in
//! that address's cell or in the one before, at one of the sizes.

use super::{Map, NoMemory, Queue};

/// The bytes from `start` up to, but without, `end`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[allow(missing_docs)]
pub struct Extent {
    pub start: u64,
    pub end: u64,
}

impl Extent {
    /// `length` bytes at `start`, or as many of them as there are addresses for.
    pub fn new(start: u64, length: u64) -> Self {
        let end = start.saturating_add(length);
        Self { start, end }
    }

    /// In bytes.
    pub fn length(self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    /// The bytes that both cover, if there are any.
    pub fn overlap(self, other: Self) -> Option<Self> {
        let (start, end) = (self.start.max(other.start), self.end.min(other.end));
        (start < end).then_some(Self { start, end })
    }
}

/// The logarithms of the cells' sizes. Two of the largest cells cover all addresses.
const SHIFTS: [u32; 8] = [12, 15, 18, 21, 24, 28, 34, 63];

/// The ranges that start in one cell. There is mostly one, which needs no allocation.
struct Cell<V> {
    oldest: (Extent, V),
    later: Queue<(Extent, V)>,
}

impl<V> Cell<V> {
    fn get(&self, index: usize) -> Option<&(Extent, V)> {
        match index {
            0 => Some(&self.oldest),
            _ => self.later.get(index - 1),
        }
    }
}

/// The cells of one size that have something, by their numbers.
type Cells<V> = Map<u64, Cell<V>>;

/// Those of `cells`, of 2<sup>`shift`</sup> bytes each, in which a range can overlap `extent`.
fn near<V>(cells: &Cells<V>, shift: u32, extent: Extent) -> impl Iterator<Item = &Cell<V>> {
    let mut numbers = (extent.start >> shift).saturating_sub(1)..(extent.end >> shift) + 1;
    // A long extent can span far more cells than there are in use.
    let is_long = numbers.end.saturating_sub(numbers.start) > cells.len() as u64;
    let mut all = cells.iter();
    core::iter::from_fn(move || {
        if is_long {
            all.next().map(|(_, cell)| cell)
        } else {
            numbers.find_map(|number| cells.get(number))
        }
    })
}

/// Values by the ranges that they are about.
pub struct Ranges<V> {
    /// One for each of [`SHIFTS`].
    levels: [Cells<V>; SHIFTS.len()],
}

impl<V> Default for Ranges<V> {
    fn default() -> Self {
        let levels = Default::default();
        Self { levels }
    }
}

impl<V> Ranges<V> {
    /// The level that `extent` is filed at, and its cell there.
    fn place(&mut self, extent: Extent) -> (&mut Cells<V>, u64) {
        let fits = |shift: &u32| extent.length() <= 1 << shift;
        let level = SHIFTS.iter().position(fits).unwrap_or(SHIFTS.len() - 1);
        (&mut self.levels[level], extent.start >> SHIFTS[level])
    }

    /// Adds an entry, beside any others for the same bytes.
    pub fn insert(&mut self, extent: Extent, value: V) -> Result<(), NoMemory> {
        let (cells, number) = self.place(extent);
        if let Some(cell) = cells.get_mut(number) {
            return cell.later.push((extent, value));
        }
        let (oldest, later) = ((extent, value), Queue::default());
        cells.insert(number, Cell { oldest, later })
    }

    /// Takes out the oldest entry for just this `extent` whose value is `wanted`.
    pub fn remove(&mut self, extent: Extent, wanted: impl Fn(&V) -> bool) -> Option<V> {
        let (cells, number) = self.place(extent);
        let cell = cells.get_mut(number)?;
        let is_meant = |entry: &(Extent, V)| entry.0 == extent && wanted(&entry.1);
        let (_, value) = if !is_meant(&cell.oldest) {
            let index = cell.later.iter().position(is_meant)?;
            cell.later.remove(index)?
        } else if let Some(next) = cell.later.pop_front() {
            core::mem::replace(&mut cell.oldest, next)
        } else {
            cells.remove(number)?.oldest
        };
        Some(value)
    }

    /// The entries that share a byte with `extent`, in no particular order.
    pub fn overlapping(&self, extent: Extent) -> impl Iterator<Item = (Extent, &V)> {
        let levels = self.levels.iter().zip(SHIFTS);
        let mut cells = levels.flat_map(move |(cells, shift)| near(cells, shift, extent));
        // More adapters in place of this loop would give symbols that are too long for objtool.
        let (mut cell, mut index) = (cells.next(), 0);
        core::iter::from_fn(move || loop {
            let Some((filed, value)) = cell?.get(index) else {
                (cell, index) = (cells.next(), 0);
                continue;
            };
            index += 1;
            if filed.overlap(extent).is_some() {
                return Some((*filed, value));
            }
        })
    }
}
