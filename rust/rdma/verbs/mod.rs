// SPDX-License-Identifier: GPL-2.0

//! The provider side of the RDMA core: a device and its verbs objects.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

mod access;
mod device;
mod object;

pub use access::{Access, AccessFlag};
pub use device::{Device, Provider};
pub use object::{Object, Pd};
