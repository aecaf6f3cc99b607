// SPDX-License-Identifier: GPL-2.0

//! Tracepoints of on-demand paging.

/// A fault on `size` bytes at `iova`, with spans to prefetch `before` and `after` them.
pub fn fault(key: u32, iova: u64, size: u64, before: u64, after: u64, write: bool) {
    // SAFETY: A tracepoint may fire in any context, and its arguments are plain numbers.
    unsafe { bindings::trace_odp_fault(key, iova, size, before, after, write) };
}

/// An invalidation of `size` bytes at `iova`, of which `pages` were resident.
pub fn invalidate(key: u32, iova: u64, size: u64, pages: u64) {
    // SAFETY: As above.
    unsafe { bindings::trace_odp_invalidate(key, iova, size, pages) };
}
