// SPDX-License-Identifier: GPL-2.0

//! How kernel users post work requests. They may do so with interrupts off.

use super::{qp::takes_sends, Qp};
use kernel::{prelude::*, sync::Arc};
use rdma::{
    base::sync::{smp_mb, Bh},
    verbs::{QpState, RecvRequest, SendRequest},
};

impl Qp {
    /// Adds a kernel user's send request, which [`Qp::posted`] starts.
    pub(crate) fn post_send(&self, request: &SendRequest<'_>) -> Result {
        if !takes_sends(self.state()) {
            return Err(EINVAL);
        }
        let route = |address: &_| self.port.destination(address, true);
        self.poster.lock().post(request, route)
    }

    /// Starts what a kernel user has posted: here, unless interrupts are off.
    pub(crate) fn posted(self: &Arc<Self>) {
        match Bh::can_disable() {
            true => _ = self.drive(false, || ()),
            false => self.send_work.schedule(),
        }
    }

    /// Adds a kernel user's receive request.
    pub(crate) fn post_recv(&self, request: &RecvRequest<'_>) -> Result {
        if self.shares_receives || self.state() == QpState::Reset {
            return Err(EINVAL);
        }
        self.receives.post(request)?;
        // Either the flush that follows an error sees the request, or this sees the error.
        smp_mb();
        if self.state() == QpState::Error {
            self.recv_work.schedule();
        }
        Ok(())
    }
}
