// SPDX-License-Identifier: GPL-2.0

//! The abstraction crate's own vocabulary, and safe forms of its spans and counters, for the host.

#![forbid(unsafe_code)]

#[path = "../../../../rust/rdma/ib/mod.rs"]
pub mod ib;
mod percpu;
mod span;

pub use ib as verbs;

pub mod mem {
    /// What one page table maps with pages of 4 KiB.
    pub const LEAF_SIZE: usize = 2 << 20;
}

pub mod base {
    pub use crate::span::Span;

    pub mod percpu {
        pub use crate::percpu::Counters;
    }
}
