// SPDX-License-Identifier: GPL-2.0

//! Ending requests, in the order they were posted.

use super::{Blocked, Requester};
use crate::{
    counters::Counter,
    queue::{Action, Request},
    transport::{
        journal::{Cause, Effect},
        Cx,
    },
};
use rdma::verbs::{Event, QpKind, Status};

impl Requester {
    /// Marks the request at `position` to complete with `status` when its time comes.
    #[cold]
    pub(super) fn fail(
        &mut self,
        cx: Cx<'_>,
        position: u32,
        status: Status,
        cause: Cause,
    ) -> Blocked {
        if let Some(request) = self.queue.get_mut(position) {
            request.failed = Some(status);
            cx.note(Effect::Send(request.id, status), cause);
        }
        Blocked
    }

    /// Completes the oldest requests that have ended. Says whether the send queue still works.
    #[inline]
    pub(super) fn retire(&mut self, cx: Cx<'_>) -> bool {
        while let Some(request) = self.queue.front() {
            let status = match request.failed {
                Some(status) => status,
                None if request.started && request.end <= self.window.unacked() => Status::Success,
                None => break,
            };
            let completion = cx.completion(request.id, request.action.kind(), status, request.len);
            let visible = request.signaled || status != Status::Success;
            if request.started && request.action.wants_response() {
                self.responses_due = self.responses_due.saturating_sub(1);
            } else if matches!(request.action, Action::Send(_) | Action::Datagram { .. }) {
                let sent = status == Status::Success;
                cx.port().counters.add(Counter::Sends, sent.into());
            }
            if self.next == self.queue.head() {
                self.next = self.next.wrapping_add(1);
            }
            self.queue.pop();
            // Whoever sees the completion must find the state that it implies.
            match (status, cx.qp.kind) {
                (Status::Success, _) => {}
                (_, QpKind::Rc) => _ = cx.enter_error(),
                _ => cx.enter_send_error(),
            }
            let kept = !visible || cx.complete(&cx.qp.send_cq, &completion, false);
            if !kept || status != Status::Success {
                return false;
            }
        }
        self.report_drained(cx);
        true
    }

    #[inline]
    pub(super) fn report_drained(&mut self, cx: Cx<'_>) {
        if self.notify_drained && !self.is_busy() {
            self.notify_drained = false;
            cx.qp.upcall.raise(Event::SqDrained);
        }
    }

    /// Completes the oldest request as flushed, if there is one.
    pub(super) fn flush_one(&mut self, cx: Cx<'_>) -> Option<()> {
        if !self.is_busy() {
            let _ = self.queue.fetch(|_| None);
        }
        let request = self.queue.pop();
        self.abandon();
        let Request { id, action, .. } = *request?;
        let completion = cx.completion(id, action.kind(), Status::Flushed, 0);
        cx.complete(&cx.qp.send_cq, &completion, false);
        Some(())
    }
}
