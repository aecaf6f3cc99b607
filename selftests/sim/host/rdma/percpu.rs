// SPDX-License-Identifier: GPL-2.0

//! Counters for one thread.

use core::cell::Cell;
use kernel::prelude::*;

pub struct Counters<const N: usize>([Cell<u64>; N]);

impl<const N: usize> Counters<N> {
    pub fn new() -> Result<Self> {
        Ok(Self([const { Cell::new(0) }; N]))
    }

    pub fn add(&self, index: usize, value: u64) {
        self.0[index].set(self.sum(index) + value);
    }

    pub fn sum(&self, index: usize) -> u64 {
        self.0[index].get()
    }
}
