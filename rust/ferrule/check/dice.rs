// SPDX-License-Identifier: GPL-2.0

//! The seeded choices of how long things take.

use core::ops::RangeInclusive;

/// A linear congruential generator, with the constants of Knuth's MMIX.
pub(super) struct Dice(u64);

impl Dice {
    /// Each `stream` of a `seed` makes different choices.
    pub(super) fn new(seed: u32, stream: u32) -> Self {
        Self(u64::from(seed) << 32 | u64::from(stream))
    }

    pub(super) fn roll(&mut self, range: RangeInclusive<u64>) -> u64 {
        self.0 = (self.0.wrapping_mul(6364136223846793005)).wrapping_add(1442695040888963407);
        range.start() + (self.0 >> 33) % (range.end() - range.start() + 1)
    }
}
