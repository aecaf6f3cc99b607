// SPDX-License-Identifier: GPL-2.0

//! The clocks that processes can read too, as plain numbers. Any context.

/// `CLOCK_MONOTONIC` of the initial time namespace, in nanoseconds.
#[inline]
pub fn monotonic_ns() -> u64 {
    // SAFETY: It has no preconditions.
    unsafe { bindings::ktime_get() as u64 }
}

/// `CLOCK_REALTIME`, in nanoseconds.
#[inline]
pub fn realtime_ns() -> u64 {
    // SAFETY: It has no preconditions.
    unsafe { bindings::ktime_get_real_ns() }
}
