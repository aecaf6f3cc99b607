// SPDX-License-Identifier: GPL-2.0

//! Acknowledgements and responses from the wire (IBA 9.7.5, 9.7.6).

use super::{
    retry::Wait,
    sq::Sq,
    wire::{Flight, Recovery, Wire},
};
use crate::{
    counters::Counter,
    protocol::{
        buffer::Source,
        context::{Consumer, Context, Platform},
        dma::Dma,
        responder::Ends,
        state::is_sending,
        stop::Stop,
        Cause, Half, Turn,
    },
    queue::Action,
    wire::{Aeth, Nak, Op, Packet, Syndrome},
};
use rdma::ib::Status;

impl<P: Platform> Wire<P> {
    /// Handles an answer, and says whether it was for this queue pair as it is now.
    pub(super) fn receive(
        &mut self,
        cx: impl Context<P>,
        sq: &mut Sq<P>,
        packet: &Packet<'_>,
    ) -> bool {
        let (state, flight) = (cx.state(), &mut self.flight);
        if Ends::of(packet.origin) != self.ends || !is_sending(state) {
            return false;
        }
        // Duplicates are normal. After a response's fault, all that follows is asked for again.
        let sequence = sq.sequence.locate(packet.header.psn);
        let Some(sequence) = sequence.filter(|_| flight.recovery != Recovery::SinkFault) else {
            return true;
        };
        if flight.apply(cx, sq, sequence, packet).is_none() || !sq.retire(cx) {
            return true;
        }
        // What the budget leaves is taken up by the next answer, if one is due.
        if (flight.deferred || sq.outstanding.unsent().is_some())
            && self.turn(cx, sq, state) == Turn::More
            && !sq.sequence.awaits_answer()
        {
            cx.wake(Half::Requester);
        }
        true
    }
}

/// Completes the requests before `end`. Says whether it got that far: it stops at a request whose
/// response must have been lost. Returns `None` if the send queue has failed.
#[inline]
fn acknowledge<P: Platform>(cx: impl Consumer, sq: &mut Sq<P>, end: u64) -> Option<bool> {
    while sq.sequence.unacked() < end {
        match sq.outstanding.oldest() {
            Some(wqe) if !wqe.request.action.wants_response() => {
                sq.acknowledge(end.min(wqe.psns.end))
            }
            _ => return Some(false),
        }
        sq.retire(cx).then_some(())?;
    }
    Some(true)
}

impl<P: Platform> Flight<P> {
    /// Returns `None` if the send queue has failed.
    #[inline]
    fn apply(
        &mut self,
        cx: impl Context<P>,
        sq: &mut Sq<P>,
        sequence: u64,
        packet: &Packet<'_>,
    ) -> Option<()> {
        let syndrome = match packet.header.op {
            Op::Ack(Aeth { syndrome, .. }) => Some(syndrome),
            _ => None,
        };
        // Every answer vouches for the packets before its own, and an ACK for its own too.
        let end = sequence + u64::from(syndrome == Some(Syndrome::Ack));
        if !acknowledge(cx, sq, end)? {
            self.resend(cx, sq);
            return Some(());
        }
        match syndrome {
            None => self.take_response(cx, sq, sequence, packet),
            Some(Syndrome::Ack) => {}
            // A duplicate of the NAK that began this wait must not spend another retry.
            Some(Syndrome::Rnr(_)) if sq.retry.waits_for() == Some(Wait::Rnr) => {}
            Some(Syndrome::Rnr(code)) => {
                self.go_back(sq);
                sq.not_ready(cx, Wait::Rnr, code);
            }
            Some(Syndrome::Nak(Nak::Sequence)) => {
                cx.count(Counter::ReceivedSequenceNaks, 1);
                self.resend(cx, sq);
            }
            Some(Syndrome::Nak(nak)) => _ = sq.rejected(cx, nak),
        }
        Some(())
    }

    /// Goes back after a sign of loss. It spends no retry, as it happens once between timeouts.
    fn resend(&mut self, cx: impl Consumer, sq: &mut Sq<P>) {
        if self.recovery != Recovery::WentBack(sq.sequence.unacked()) {
            cx.count(Counter::Retransmissions, 1);
            self.go_back(sq);
        }
    }

    /// Stores what a response to the oldest request brings.
    #[inline]
    fn take_response(
        &mut self,
        cx: impl Context<P>,
        sq: &mut Sq<P>,
        sequence: u64,
        packet: &Packet<'_>,
    ) {
        let Some(wqe) = sq.outstanding.oldest() else {
            return;
        };
        let (request, mtu) = (&wqe.request, sq.settings.mtu);
        let offset = (sequence.saturating_sub(wqe.psns.first) << mtu.shift()) as u32;
        let last = sequence + 1 == wqe.psns.end;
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
                (word[..].into(), Some(8))
            }
            _ => (packet.payload, None),
        };
        if expected != Some(bytes.len()) {
            sq.fail_oldest(cx, Status::BadResponse, Cause::BadResponse);
            return;
        }
        let stored = match sq.outstanding.memory(cx.accessor(), wqe.position, request) {
            Source::Memory(buffer) => {
                Dma::new(cx, &mut self.sink).copy(&bytes.into(), &buffer, offset)
            }
            Source::Bytes(_) => Ok(()),
        };
        match stored {
            Ok(()) => sq.acknowledge(sequence + 1),
            Err(Stop::Fault(_)) => self.recovery = Recovery::SinkFault,
            Err(stop) => _ = sq.stopped(cx, &wqe, stop),
        }
    }
}
