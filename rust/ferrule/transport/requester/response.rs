// SPDX-License-Identifier: GPL-2.0

//! Acknowledgements and responses from the wire (IBA 9.7.5, 9.7.6).

use super::{
    memory,
    timer::{Timer, Wait},
    Blocked, Requester,
};
use crate::{
    counters::Counter,
    queue::Action,
    transport::{
        buffer::{Source, Stop},
        journal::Cause,
        Cx, Turn,
    },
    wire::{Aeth, Nak, Op, Packet, Syndrome},
};
use rdma::verbs::{QpState, Status};

impl Requester {
    /// Handles an answer, and says whether it was for this queue pair as it is now.
    pub(in crate::transport) fn receive(&mut self, cx: Cx<'_>, packet: &Packet<'_>) -> bool {
        let state = cx.qp.state();
        let from_peer = self.route.as_ref().is_some_and(|route| {
            let (path, origin) = (route.path(), packet.origin);
            (path.dest, path.source) == (origin.source, origin.dest)
        });
        if !from_peer || self.local || !matches!(state, QpState::Rts | QpState::Sqd) {
            return false;
        }
        // Duplicates are normal. After a response's fault, all that follows is asked for again.
        let sequence = self.window.locate(packet.header.psn);
        let Some(sequence) = sequence.filter(|_| !self.sink_parked) else {
            return true;
        };
        if self.apply(cx, sequence, packet).is_none() || !self.retire(cx) {
            return true;
        }
        // What the budget leaves is taken up by the next answer, if one is due.
        if (self.deferred || self.next != self.queue.tail())
            && self.turn(cx, state) == Turn::More
            && !self.window.awaits_answer()
        {
            cx.qp.send_work.schedule();
        }
        true
    }

    /// Returns `None` if the send queue has failed.
    #[inline]
    fn apply(&mut self, cx: Cx<'_>, sequence: u64, packet: &Packet<'_>) -> Option<()> {
        let syndrome = match packet.header.op {
            Op::Ack(Aeth { syndrome, .. }) => Some(syndrome),
            _ => None,
        };
        // Every answer vouches for the packets before its own, and an ACK for its own too.
        let end = sequence + u64::from(syndrome == Some(Syndrome::Ack));
        if !self.acknowledge(cx, end)? {
            self.resend(cx);
            return Some(());
        }
        match syndrome {
            None => self.take_response(cx, sequence, packet),
            Some(Syndrome::Ack) => {}
            // A duplicate of the NAK that began this pause must not spend another retry.
            Some(Syndrome::Rnr(_)) if matches!(self.timer, Timer::On(Wait::Pause, _)) => {}
            Some(Syndrome::Rnr(code)) => {
                self.rewind();
                self.not_ready(cx, Wait::Pause, code);
            }
            Some(Syndrome::Nak(Nak::Sequence)) => {
                cx.port().counters.inc(Counter::ReceivedSequenceNaks);
                self.resend(cx);
            }
            Some(Syndrome::Nak(nak)) => _ = self.rejected(cx, nak),
        }
        Some(())
    }

    /// Completes the requests before `end`. Says whether it got that far: it stops at a request
    /// whose response must have been lost. Returns `None` if the send queue has failed.
    #[inline]
    fn acknowledge(&mut self, cx: Cx<'_>, end: u64) -> Option<bool> {
        while self.window.unacked() < end {
            match self.queue.front() {
                Some(request) if request.started && !request.action.wants_response() => {
                    self.window.acknowledge(end.min(request.end));
                }
                _ => return Some(false),
            }
            self.retire(cx).then_some(())?;
        }
        Some(true)
    }

    /// Goes back after a sign of loss. It spends no retry, as it happens once between timeouts.
    fn resend(&mut self, cx: Cx<'_>) {
        if !self.window.is_recovering() {
            cx.port().counters.inc(Counter::Retransmissions);
            self.rewind();
        }
    }

    /// Fails the oldest request, which the peer has refused.
    #[cold]
    pub(super) fn rejected(&mut self, cx: Cx<'_>, nak: Nak) -> Blocked {
        let (status, why) = match nak {
            Nak::InvalidRequest => (Status::RemoteInvalidRequest, "the peer found it invalid"),
            Nak::RemoteAccess => (Status::RemoteAccess, "the peer refused the access"),
            Nak::RemoteOperation => (Status::RemoteOperation, "the peer could not carry it out"),
            Nak::Sequence | Nak::Other => (Status::BadResponse, "the peer's NAK code is unknown"),
        };
        self.fail(cx, self.queue.head(), status, Cause::Rule(why))
    }

    /// Stores what a response to the oldest request brings.
    #[inline]
    fn take_response(&mut self, cx: Cx<'_>, sequence: u64, packet: &Packet<'_>) {
        let (head, mtu) = (self.queue.head(), self.settings.mtu);
        let Some(request) = self.queue.front() else {
            return;
        };
        let offset = (sequence.saturating_sub(request.first) << mtu.shift()) as u32;
        let last = sequence + 1 == request.end;
        let is_ack = |aeth: Aeth| aeth.syndrome == Syndrome::Ack;
        let word;
        let (bytes, expected) = match (packet.header.op, &request.action) {
            (Op::ReadResponse { position, aeth }, action)
                if position.is_last() == last && aeth.is_none_or(is_ack) =>
            {
                let expected = match action {
                    Action::Read(_) => Some(request.len.saturating_sub(offset).min(mtu.bytes())),
                    Action::AtomicWrite(_) | Action::Flush { .. } => Some(0),
                    _ => None,
                };
                (packet.payload, expected)
            }
            (
                Op::AtomicAck { aeth, original },
                Action::CompareSwap { .. } | Action::FetchAdd(..),
            ) if is_ack(aeth) => {
                word = original.to_ne_bytes();
                (&word[..], Some(8))
            }
            _ => (packet.payload, None),
        };
        if expected != Some(bytes.len() as u32) {
            let why = "the response has the wrong opcode or length: check the peer's path MTU";
            self.fail(cx, head, Status::BadResponse, Cause::Rule(why));
            return;
        }
        let stored = match memory(cx, &self.queue, head, request) {
            Source::Memory(buffer) => buffer.write(cx, &mut self.sink, offset, bytes),
            Source::Bytes(_) => Ok(()),
        };
        match stored {
            Ok(()) => self.window.acknowledge(sequence + 1),
            Err(Stop::Parked) => self.sink_parked = true,
            Err(Stop::Failed(cause)) => _ = self.fail(cx, head, Status::LocalProtection, cause),
        }
    }
}
