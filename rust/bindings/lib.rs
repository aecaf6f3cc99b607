// SPDX-License-Identifier: GPL-2.0

//! Raw bindings to what the kernel crate lacks. Only the `rdma` crate uses them.

#![feature(cfi_encoding)]
#![allow(
    clippy::all,
    clippy::as_underscore,
    clippy::cast_lossless,
    clippy::ptr_as_ptr,
    clippy::ref_as_ptr,
    clippy::undocumented_unsafe_blocks,
    missing_docs,
    non_camel_case_types,
    non_upper_case_globals,
    non_snake_case,
    improper_ctypes,
    unnecessary_transmutes,
    unreachable_pub,
    unsafe_op_in_unsafe_fn
)]

use kernel::ffi;

// The types that `shared.list` blocks.
pub use kernel::bindings::{
    dentry, device, file, folio, mm_struct, module, page, seq_file, spinlock, spinlock_t,
    task_struct, vm_area_struct, workqueue_struct,
};
pub type __kernel_size_t = usize;
pub type __kernel_ssize_t = isize;
pub type __kernel_ptrdiff_t = isize;

include!(env!("RDMA_BINDINGS"));
