// SPDX-License-Identifier: GPL-2.0

//! Statistics that cost the data path no shared cache line.
//!
//! C header: [`include/linux/percpu.h`](srctree/include/linux/percpu.h)

use kernel::prelude::*;

/// The numbers of the CPUs that have per-CPU data, online or not.
#[inline]
pub fn possible_cpus() -> impl Iterator<Item = u32> {
    // SAFETY: The number is below `nr_cpu_ids`.
    (0..kernel::cpu::nr_cpu_ids()).filter(|&cpu| unsafe { bindings::cpu_possible(cpu) })
}

/// `N` wrapping counters, each kept per CPU and summed when read.
///
/// # Invariants
///
/// The pointer is a per-CPU allocation of `N` words that this value owns.
pub struct Counters<const N: usize>(*mut u64);

// SAFETY: Each CPU writes only its own copy, with an operation that interrupts cannot split.
unsafe impl<const N: usize> Send for Counters<N> {}
// SAFETY: As above.
unsafe impl<const N: usize> Sync for Counters<N> {}

impl<const N: usize> Counters<N> {
    /// Allocates the counters, all zero. Sleeps.
    pub fn new() -> Result<Self> {
        // SAFETY: It has no preconditions beyond a context that may sleep.
        let words = unsafe { bindings::alloc_percpu_u64(N) };
        if words.is_null() {
            return Err(ENOMEM);
        }
        // INVARIANT: It was just allocated.
        Ok(Self(words))
    }

    /// Adds to a counter, in any context. An index past the end is ignored.
    #[inline]
    pub fn add(&self, index: usize, value: u64) {
        if index < N {
            // SAFETY: The word lies within the allocation.
            unsafe { bindings::this_cpu_add_u64(self.0.wrapping_add(index), value) };
        }
    }

    /// Sums a counter over all CPUs. An index past the end reads zero.
    pub fn sum(&self, index: usize) -> u64 {
        if index >= N {
            return 0;
        }
        possible_cpus()
            // SAFETY: The word lies within the allocation, of which each possible CPU has a copy.
            .map(|cpu| unsafe { bindings::per_cpu_read_u64(self.0.wrapping_add(index), cpu) })
            .fold(0, u64::wrapping_add)
    }
}

impl<const N: usize> Drop for Counters<N> {
    fn drop(&mut self) {
        // SAFETY: We own the allocation.
        unsafe { bindings::free_percpu(self.0.cast()) };
    }
}
