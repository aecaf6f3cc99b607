// SPDX-License-Identifier: GPL-2.0

//! What an access to memory can have to wait for.

use super::Qp;
use crate::{
    memory::{self, Refusal},
    protocol::context::{Fault, Instant},
};
use kernel::sync::Arc;

pub(super) enum Delay {
    Page(memory::Fault),
    /// The checking mode has stopped the device until then.
    Pause(Instant),
}

impl Delay {
    /// Has both halves of `qp` woken at its end.
    pub(super) fn watch(&self, qp: &Arc<Qp>) {
        match self {
            Self::Page(fault) => fault.watch(qp.clone()),
            Self::Pause(until) => qp.tick_work.schedule_for(*until),
        }
    }
}

impl Fault for Delay {
    fn is_pause(&self) -> bool {
        matches!(self, Self::Pause(_))
    }

    fn outcome(&self) -> Option<Result<(), Refusal>> {
        match self {
            Self::Page(fault) => fault.outcome(),
            Self::Pause(until) => (!(Instant::now() - *until).is_negative()).then_some(Ok(())),
        }
    }
}
