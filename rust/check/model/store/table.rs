// SPDX-License-Identifier: GPL-2.0

//! An array that grows a block at a time. This is the only file that allocates.

use super::NoMemory;

/// Elements in one allocation.
#[cfg(MODULE)]
type Block<T> = kernel::alloc::KVec<T>;
#[cfg(not(MODULE))]
type Block<T> = alloc::vec::Vec<T>;

/// Adds `item` to the end of `block`. If that is full, its room doubles, or becomes `least` if that
/// is more. It never sleeps.
#[cfg(MODULE)]
fn append<T>(block: &mut Block<T>, item: T, least: usize) -> Result<(), NoMemory> {
    use kernel::alloc::flags::{__GFP_NOWARN, GFP_ATOMIC};
    let (more, flags) = (least.saturating_sub(block.len()), GFP_ATOMIC | __GFP_NOWARN);
    block.reserve(more, flags).map_err(|_| NoMemory)?;
    block.push(item, flags).map_err(|_| NoMemory)
}

#[cfg(not(MODULE))]
fn append<T>(block: &mut Block<T>, item: T, least: usize) -> Result<(), NoMemory> {
    if block.len() == block.capacity() {
        let more = block.len().max(least);
        block.try_reserve_exact(more).map_err(|_| NoMemory)?;
    }
    block.push(item);
    Ok(())
}

/// The most bytes in a block.
const BLOCK_SIZE: usize = 4096;

pub(super) struct Table<T> {
    /// Most tables are small, and this spares them the list of blocks.
    first: Block<T>,
    /// Every block but the last is full, and none of these is empty.
    rest: Block<Block<T>>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        let (first, rest) = (Block::new(), Block::new());
        Self { first, rest }
    }
}

impl<T> Table<T> {
    /// How many elements a full block has. The first grows by doubling, so it is a power of two.
    const PER_BLOCK: usize = BLOCK_SIZE.div_ceil(size_of::<T>().next_power_of_two());

    pub(super) fn len(&self) -> usize {
        self.rest.len() * Self::PER_BLOCK + self.rest.last().unwrap_or(&self.first).len()
    }

    pub(super) fn get(&self, index: usize) -> Option<&T> {
        match index / Self::PER_BLOCK {
            0 => self.first.get(index),
            block => self.rest.get(block - 1)?.get(index % Self::PER_BLOCK),
        }
    }

    pub(super) fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        match index / Self::PER_BLOCK {
            0 => self.first.get_mut(index),
            block => (self.rest.get_mut(block - 1)?).get_mut(index % Self::PER_BLOCK),
        }
    }

    pub(super) fn push(&mut self, item: T) -> Result<(), NoMemory> {
        let last = self.rest.last_mut().unwrap_or(&mut self.first);
        if last.len() < Self::PER_BLOCK {
            return append(last, item, 1);
        }
        let mut block = Block::new();
        append(&mut block, item, Self::PER_BLOCK)?;
        append(&mut self.rest, block, 1)
    }

    pub(super) fn pop(&mut self) -> Option<T> {
        let item = self.rest.last_mut().unwrap_or(&mut self.first).pop();
        if self.rest.last().is_some_and(|block| block.is_empty()) {
            self.rest.pop();
        }
        item
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.first.iter_mut().chain(self.rest.iter_mut().flatten())
    }
}

/// A value on the heap, which is made when it is first needed. The model is built on the kernel's
/// small stack, so it keeps its large parts in these.
pub(super) struct Lazy<T>(Block<T>);

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self(Block::new())
    }
}

impl<T: Default> Lazy<T> {
    pub(super) fn get(&self) -> Option<&T> {
        self.0.first()
    }

    pub(super) fn get_mut(&mut self) -> Option<&mut T> {
        self.0.first_mut()
    }

    pub(super) fn get_or_make(&mut self) -> Result<&mut T, NoMemory> {
        if self.0.is_empty() {
            append(&mut self.0, T::default(), 1)?;
        }
        self.get_mut().ok_or(NoMemory)
    }
}
