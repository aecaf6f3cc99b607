// SPDX-License-Identifier: GPL-2.0

//! Requests that do not get done, and what that means for the responder (IBA 9.9.3).

use super::Executor;
use crate::{
    counters::Counter,
    transport::{
        buffer::Stop,
        journal::{Cause, Effect},
        Cx,
    },
    wire::Nak,
};
use rdma::verbs::{CompletionKind, Event, QpKind, Status};

/// Why a request is refused.
pub(in crate::transport) struct Reject {
    pub(in crate::transport) nak: Nak,
    /// What the receive request that it was using completes with, if that is at fault.
    pub(super) status: Option<Status>,
    pub(super) cause: Cause,
}

/// Why a request did not get done.
pub(in crate::transport) enum Halt {
    /// The responder's memory is being faulted in.
    Parked,
    /// No receive is posted.
    NotReady,
    Reject(Reject),
    /// On the local path, the requester's own memory stopped it.
    Sender(Stop),
}

impl Halt {
    pub(super) fn reject(nak: Nak, status: Option<Status>, cause: Cause) -> Self {
        Self::Reject(Reject { nak, status, cause })
    }

    pub(super) fn invalid(why: &'static str) -> Self {
        Self::reject(Nak::InvalidRequest, None, Cause::Rule(why))
    }

    /// What a stop in the memory that a remote key names comes to.
    pub(in crate::transport) fn at_region(stop: Stop) -> Self {
        match stop {
            Stop::Parked => Self::Parked,
            Stop::Failed(cause) => Self::reject(Nak::RemoteAccess, None, cause),
        }
    }

    pub(super) fn at_receive(stop: Stop) -> Self {
        match stop {
            Stop::Parked => Self::Parked,
            Stop::Failed(cause) => {
                Self::reject(Nak::RemoteOperation, Some(Status::LocalProtection), cause)
            }
        }
    }
}

impl Executor {
    /// Gives up on an unreliable service's message.
    pub(in crate::transport) fn drop_message(&mut self, cx: Cx<'_>) {
        self.message = None;
        cx.port().counters.inc(Counter::DroppedPackets);
    }

    /// Does what a refusal means on this side. The caller tells the requester.
    #[cold]
    pub(in crate::transport) fn reject(&mut self, cx: Cx<'_>, reject: &Reject) {
        let reliable = cx.qp.kind == QpKind::Rc;
        // The management layer would lose a buffer for good over a datagram that is too long.
        let too_long = matches!(reject.cause, Cause::TooLong(..));
        let status = reject
            .status
            .filter(|_| !too_long || cx.qp.kind != QpKind::Gsi);
        // Nothing that a peer sends may stop an unreliable service; a bad receive request does.
        let is_new = (reliable || status.is_some() && !too_long) && cx.enter_error();
        match status {
            Some(status) => {
                cx.note(Effect::Receive(self.receive.id, status), reject.cause);
                self.end_receive(cx, status);
            }
            None if reliable => cx.note(Effect::Rejected, reject.cause),
            None => cx.note(Effect::Dropped, reject.cause),
        }
        if is_new && status.is_none() {
            cx.qp.upcall.raise(match reject.nak {
                Nak::RemoteAccess => Event::QpAccessError,
                Nak::InvalidRequest => Event::QpRequestError,
                _ => Event::QpFatal,
            });
        }
        if !reliable {
            self.drop_message(cx);
        }
    }

    fn end_receive(&mut self, cx: Cx<'_>, status: Status) {
        (self.has_receive, self.message) = (false, None);
        let completion = cx.completion(self.receive.id, CompletionKind::Receive, status, 0);
        cx.complete(&cx.qp.recv_cq, &completion, false);
    }

    /// Completes the oldest receive as flushed, if there is one. A shared queue's stay where they
    /// are.
    pub(super) fn flush_one(&mut self, cx: Cx<'_>) -> Option<()> {
        if !self.has_receive && (cx.qp.shares_receives || self.take_receive(cx).is_err()) {
            return None;
        }
        self.end_receive(cx, Status::Flushed);
        Some(())
    }
}
