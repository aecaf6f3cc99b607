// SPDX-License-Identifier: GPL-2.0

//! Safe abstractions for writing an RDMA driver in Rust.
//!
//! The kernel crate has no bindings to the RDMA core, HMM, MMU notifiers, dma-buf or socket
//! buffers. This crate wraps them, and fills the kernel crate's gaps in locking and deferred work.
//! It knows nothing of any one driver, and all of a driver's `unsafe` code is here.
//!
//! - [`verbs`] and [`mem`] are what any driver implements and uses, and [`registration`] gives its
//!   device to the RDMA core.
//! - [`soft`] is for a device without hardware.
//! - [`base`] wraps general kernel services.
//!
//! As in the kernel crate, whether a function may sleep is stated in its documentation and checked
//! by `CONFIG_DEBUG_ATOMIC_SLEEP`, not by the type system.

pub mod base;
pub mod ib;
pub mod mem;
pub mod registration;
pub mod soft;
pub mod verbs;

#[allow(dead_code)]
const __LOG_PREFIX: &[u8] = b"rdma\0";
