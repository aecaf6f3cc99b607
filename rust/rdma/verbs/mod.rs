// SPDX-License-Identifier: GPL-2.0

//! The provider side of the RDMA core, for a RoCEv2 device with one port on a network interface.
//!
//! A driver implements [`Provider`] and the `*Ops` traits for its per-device type, and registers a
//! [`LinkType`]. The core allocates each verbs object with room for the driver's data behind it.
//! That data is made by the `create` method and given back to the `destroy` method.
//!
//! One thing is taken on trust, as it is from hardware: a kernel consumer treats the `id` of a
//! [`Completion`] as its own pointer, so a driver must report each request that it accepted at most
//! once, and no others.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

mod ah;
mod attributes;
mod completion;
mod cq;
mod device;
mod link;
mod numbers;
mod object;
mod pma;
mod qp;
mod qp_attributes;
mod registry;
mod request;
mod shared;
mod srq;
mod upcall;
mod user;

pub use crate::ib::*;
pub use ah::AhOps;
pub use attributes::{odp, DeviceAttributes, Identity, PortAttributes};
pub use completion::{Completion, QpHandle};
pub use cq::{Arm, CqOps};
pub use device::{Device, Provider};
pub use link::{LinkDriver, LinkType};
pub use object::{Object, Pd};
pub use pma::Traffic;
pub use qp::{NewQp, QpOps};
pub use qp_attributes::{QpCapacity, QpChange, QpStatus};
pub use registry::DeviceHandle;
pub use request::{opcode, Operands, RecvRequest, SendFlag, SendFlags, SendRequest};
pub use shared::SharedMemory;
pub use srq::{SrqAttributes, SrqOps};
pub use upcall::Upcall;
pub use user::{Offer, User};

use kernel::prelude::*;

/// Fires the `qp_error` tracepoint. `text` is formatted only if that is on. Any context.
pub fn trace_qp_error(device: &CStr, qp: u32, text: kernel::fmt::Arguments<'_>) {
    // SAFETY: It has no preconditions.
    if !unsafe { bindings::trace_qp_error_enabled() } {
        return;
    }
    let mut buffer = [0; 320];
    let (line, size) = (buffer.as_mut_ptr(), buffer.len());
    // SAFETY: `line` has `size` bytes, and `%pA` takes a pointer to format arguments. The first
    // call leaves a C string there, and `device` is one too.
    unsafe {
        kernel::bindings::scnprintf(line, size, c"%pA".as_char_ptr(), &raw const text);
        bindings::trace_qp_error(device.as_char_ptr(), qp, line);
    }
}
