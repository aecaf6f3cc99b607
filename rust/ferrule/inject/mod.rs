// SPDX-License-Identifier: GPL-2.0

//! The failures that root can inject to test an application.
//!
//! Those here are the kernel's fault-injection framework, and strike on all links. An [`Injector`]
//! has the same for one link or one queue pair, and needs no framework.

mod injector;
mod rule;

pub(crate) use injector::Injector;
pub(crate) use rule::Failure;

use kernel::prelude::*;
use rdma::base::inject::{Exposed, FaultPoint};

/// Drops a packet.
pub(crate) static FAIL_PACKET: FaultPoint = FaultPoint::new();
/// Fails a send request, and with it the queue pair.
pub(crate) static FAIL_QP: FaultPoint = FaultPoint::new();
/// Fails a memory registration.
pub(crate) static FAIL_REGISTRATION: FaultPoint = FaultPoint::new();
/// Delays a page fault.
pub(crate) static SLOW_FAULT: FaultPoint = FaultPoint::new();

/// Shows the knobs of every failure under the debugfs directory `parent`.
pub(crate) fn expose(parent: &CStr) -> [Exposed; 4] {
    [
        FAIL_PACKET.expose(parent, c"fail_packet"),
        FAIL_QP.expose(parent, c"fail_qp"),
        FAIL_REGISTRATION.expose(parent, c"fail_registration"),
        SLOW_FAULT.expose(parent, c"slow_fault"),
    ]
}
