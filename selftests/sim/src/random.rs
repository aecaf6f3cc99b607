// SPDX-License-Identifier: GPL-2.0

//! Random choices. The generator is fixed here, so that a seed means the same on every machine.

use kernel::time::Delta;
use std::{cell::Cell, ops::RangeInclusive};

/// SplitMix64.
pub(crate) struct Random(Cell<u64>);

impl Random {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Cell::new(seed))
    }

    pub(crate) fn next(&self) -> u64 {
        let z = self.0.get().wrapping_add(0x9e37_79b9_7f4a_7c15);
        self.0.set(z);
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    pub(crate) fn within(&self, range: RangeInclusive<u32>) -> u32 {
        let count = u64::from(range.end() - range.start()) + 1;
        range.start() + (((self.next() >> 32) * count) >> 32) as u32
    }

    pub(crate) fn percent(&self, chance: u32) -> bool {
        chance != 0 && self.within(1..=100) <= chance
    }

    pub(crate) fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.within(0..=choices.len() as u32 - 1) as usize]
    }

    pub(crate) fn up_to(&self, time: Delta) -> Delta {
        Delta::from_nanos((self.next() % (time.as_nanos() as u64 + 1)) as i64)
    }

    pub(crate) fn bytes(&self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len.next_multiple_of(8)];
        bytes
            .chunks_exact_mut(8)
            .for_each(|word| word.copy_from_slice(&self.next().to_le_bytes()));
        bytes.truncate(len);
        bytes
    }
}
