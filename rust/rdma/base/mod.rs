// SPDX-License-Identifier: GPL-2.0

//! Wrappers of general kernel services that the `kernel` crate lacks. None knows of RDMA.

pub mod inject;
pub mod param;
pub mod percpu;
pub mod rcu;
mod span;
pub mod sync;
pub mod work;

pub use span::Span;
