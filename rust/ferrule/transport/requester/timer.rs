// SPDX-License-Identifier: GPL-2.0

//! The requester's one timer: timeouts, RNR waits and other pauses.
//!
//! A message costs no clock reading. The timer is started when it is off, and on expiry it looks at
//! whether anything was acknowledged meanwhile. A timeout thus takes between one and four periods,
//! which the specification allows (IBA 9.7.6.1.3).

use super::{Blocked, Requester};
use crate::{
    counters::Counter,
    queue::Action,
    transport::{delay, journal::Cause, Cx},
};
use rdma::{
    base::work::now,
    verbs::{QpState, Status},
};

#[derive(Clone, Copy)]
pub(super) enum Timer {
    Off,
    On(Wait, u64),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    /// For an answer. The value is the oldest unacknowledged packet when the wait began.
    Answer(u64),
    /// Nothing is sent until it ends.
    Pause,
    /// A local peer took no notice. Nothing is sent until it ends, and that spends a retry.
    Silence,
    /// For a local peer's page fault.
    PeerFault,
}

impl Requester {
    pub(super) fn wait(&mut self, cx: Cx<'_>, wait: Wait, nanoseconds: u64) -> Blocked {
        let deadline = now().saturating_add(nanoseconds);
        self.timer = Timer::On(wait, deadline);
        cx.qp.send_work.schedule_at(deadline);
        Blocked
    }

    /// Whether no wait holds the send queue back. After a response's fault, this asks again.
    #[inline]
    pub(super) fn may_send(&mut self) -> bool {
        if self.sink_parked {
            if self.sink.is_waiting() {
                return false;
            }
            (self.sink_parked, self.timer) = (false, Timer::Off);
            self.rewind();
        }
        !matches!(self.timer, Timer::On(Wait::Pause | Wait::Silence, _))
    }

    #[inline]
    pub(super) fn watch_for_answer(&mut self, cx: Cx<'_>) {
        if matches!(self.timer, Timer::Off) && self.window.awaits_answer() {
            self.wait(cx, Wait::Answer(self.window.unacked()), self.ack_timeout());
        }
    }

    pub(super) fn ack_timeout(&self) -> u64 {
        delay::ack_timeout(self.settings.timeout, self.window.retries())
    }

    pub(super) fn rewind(&mut self) {
        self.window.rewind();
        self.next = self.queue.head();
    }

    /// Spends an RNR retry and waits, or fails the oldest request.
    pub(super) fn not_ready(&mut self, cx: Cx<'_>, wait: Wait, code: u8) -> Blocked {
        let counters = &cx.port().counters;
        counters.inc(Counter::ReceivedRnr);
        if self.window.retry_rnr(self.settings.rnr_retry) {
            return self.wait(cx, wait, delay::rnr(code));
        }
        counters.inc(Counter::RnrRetriesExceeded);
        let why = "the peer had no receive posted, or waited for a page, at every retry";
        let head = self.queue.head();
        self.fail(cx, head, Status::RnrRetriesExceeded, Cause::Rule(why))
    }

    fn time_out(&mut self, cx: Cx<'_>) {
        let counters = &cx.port().counters;
        if self.window.retry(self.settings.retry_cnt) {
            counters.inc(Counter::Retransmissions);
            let oldest = self.queue.front().map(|request| &request.action);
            self.flush_twice |= matches!(oldest, Some(Action::Flush { .. }));
            self.rewind();
        } else {
            counters.inc(Counter::RetriesExceeded);
            let why = "the peer did not answer: check its address, QP number, PSN, state and MTU";
            let head = self.queue.head();
            self.fail(cx, head, Status::RetriesExceeded, Cause::Rule(why));
        }
    }

    /// Acts on the timer if it has run out. The worker also runs for other reasons.
    pub(in crate::transport) fn check_timer(&mut self, cx: Cx<'_>) {
        let Timer::On(wait, deadline) = self.timer else {
            return;
        };
        if now() < deadline || !matches!(cx.qp.state(), QpState::Rts | QpState::Sqd) {
            return;
        }
        self.timer = Timer::Off;
        match wait {
            Wait::Answer(_) if self.sink_parked || !self.window.awaits_answer() => {}
            Wait::Answer(mark) if mark != self.window.unacked() => self.watch_for_answer(cx),
            Wait::Answer(_) | Wait::Silence => self.time_out(cx),
            Wait::PeerFault => self.peer_fault_overdue(cx),
            Wait::Pause => {}
        }
        self.retire(cx);
    }
}
