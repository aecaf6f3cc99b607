// SPDX-License-Identifier: GPL-2.0

//! A connected service's requests as packets. `response` takes the answers.

use super::{
    operation::{operation, solicits},
    outstanding::Wqe,
    pace::Pace,
    retry::Wait,
    sequence::psn,
    sq::Sq,
    Blocked,
};
use crate::{
    ids::QpNumber,
    protocol::{
        buffer::{Slice, Source},
        context::{Batch, Consumer, Context, Platform, Writer},
        dma::{Dma, PageWait},
        responder::Ends,
        service, time, Budget, Turn,
    },
    queue::Action,
    wire::{Header, Op, Path, Service},
};
use rdma::ib::{QpKind, QpState};

pub(super) struct Wire<P: Platform> {
    route: P::Route,
    pub(super) ends: Ends,
    pub(super) flight: Flight<P>,
}

/// What is known of the packets that are out.
pub(super) struct Flight<P: Platform> {
    pace: Pace,
    /// For the memory that responses are stored in.
    pub(super) sink: PageWait<P::Fault>,
    pub(super) recovery: Recovery,
    /// The CPU that sent the latest packets.
    cpu: Option<u32>,
    /// Whether the next answer is to look for new requests.
    pub(super) deferred: bool,
    /// Whether a FLUSH has timed out. The peer may be rxe, so each is now sent in its form too.
    flush_twice: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Recovery {
    None,
    /// The requester went back to this packet. Until it is acknowledged, further signs of loss are
    /// echoes of the same loss.
    WentBack(u64),
    /// A response met a page fault. It and all that follow are asked for again after that.
    SinkFault,
}

impl<P: Platform> Wire<P> {
    pub(super) fn new(route: P::Route, path: &Path) -> Self {
        let flight = Flight {
            pace: Pace,
            sink: PageWait::new(),
            recovery: Recovery::None,
            cpu: None,
            deferred: false,
            flush_twice: false,
        };
        Self {
            route,
            ends: Ends::answering(path),
            flight,
        }
    }

    pub(super) fn abandon(&mut self) {
        self.flight.sink.clear();
        self.flight.recovery = Recovery::None;
    }

    /// Takes a turn of a reliable service for a doorbell or a worker.
    ///
    /// Packets travel through per-CPU queues, so those sent from two CPUs can overtake each other.
    /// While another CPU's packets are out, the work is therefore left to the next answer.
    #[inline]
    pub(super) fn run(&mut self, cx: impl Context<P>, sq: &mut Sq<P>, state: QpState) -> Turn {
        let flight = &mut self.flight;
        let elsewhere = sq.sequence.awaits_answer() && flight.cpu != Some(cx.cpu());
        if !elsewhere || flight.recovery == Recovery::SinkFault {
            return self.turn(cx, sq, state);
        }
        flight.deferred = true;
        // That answer may be lost, and a pause may have taken the place of its timer.
        watch_for_answer(cx, sq);
        Turn::Idle
    }

    #[inline]
    pub(super) fn turn(&mut self, cx: impl Context<P>, sq: &mut Sq<P>, state: QpState) -> Turn {
        let (flight, budget) = (&mut self.flight, &mut Budget::new());
        if flight.recovery == Recovery::SinkFault {
            if flight.sink.is_waiting() {
                return Turn::Idle;
            }
            sq.retry.stop();
            flight.go_back(sq);
        }
        if sq.retry.is_paused() {
            return Turn::Idle;
        }
        let mut batch = cx.batch(&self.route);
        sq.each_request(cx, state, budget, |sq, wqe, budget| {
            flight.transmit(cx, sq, &mut batch, wqe, budget)
        });
        watch_for_answer(cx, sq);
        flight.deferred = budget.is_spent();
        budget.turn()
    }

    /// The wait for an answer has run out. It began when `unacked` was the oldest packet.
    pub(super) fn overdue(&mut self, cx: impl Consumer, sq: &mut Sq<P>, unacked: u64) {
        let flight = &mut self.flight;
        if flight.recovery == Recovery::SinkFault || !sq.sequence.awaits_answer() {
            return;
        }
        if unacked != sq.sequence.unacked() {
            return watch_for_answer(cx, sq);
        }
        let oldest = sq.outstanding.oldest().map(|wqe| wqe.request.action);
        flight.flush_twice |= matches!(oldest, Some(Action::Flush { .. }));
        flight.recovery = Recovery::WentBack(unacked);
        sq.time_out(cx);
    }
}

/// Makes sure that a timer runs while an answer is due.
#[inline]
fn watch_for_answer<P: Platform>(cx: impl Consumer, sq: &mut Sq<P>) {
    if sq.retry.waits_for().is_none() && sq.sequence.awaits_answer() {
        let unacked = sq.sequence.unacked();
        sq.retry
            .wait(cx, Wait::Answer { unacked }, sq.ack_timeout());
    }
}

impl<P: Platform> Flight<P> {
    pub(super) fn go_back(&mut self, sq: &mut Sq<P>) {
        self.recovery = Recovery::WentBack(sq.sequence.unacked());
        sq.rewind();
    }

    /// Sends packets of `wqe` until it ends or the budget or the window does.
    #[inline]
    fn transmit(
        &mut self,
        cx: impl Context<P>,
        sq: &mut Sq<P>,
        batch: &mut impl Batch,
        wqe: &Wqe,
        budget: &mut Budget,
    ) -> Result<(), Blocked> {
        let (service, mtu, request) = (service(cx.kind()), sq.settings.mtu, &wqe.request);
        self.cpu = Some(cx.cpu());
        while sq.sequence.cursor() < wqe.psns.end && !budget.is_spent() {
            if !self.pace.is_open(&sq.sequence) {
                return Err(Blocked);
            }
            let sequence = sq.sequence.cursor();
            let offset = (sequence.saturating_sub(wqe.psns.first) << mtu.shift()) as u32;
            // One READ request stands for all the packets of its response.
            let (end, len) = match request.action {
                Action::AtomicWrite(_) => (wqe.psns.end, request.len),
                action if action.wants_response() => (wqe.psns.end, 0),
                _ => (
                    sequence + 1,
                    request.len.saturating_sub(offset).min(mtu.bytes()),
                ),
            };
            if request.action.fills_buffer() {
                self.probe_sink(cx, sq, wqe, offset)?;
            }
            let last = end == wqe.psns.end;
            let header = Header {
                service,
                op: operation(request, offset, last).ok_or(Blocked)?,
                dest: QpNumber(sq.settings.dest_qp),
                psn: psn(sequence),
                solicited: last && solicits(request),
                ack_request: service == Service::Rc
                    && (last || budget.is_last() || self.pace.wants_ack(&sq.sequence)),
            };
            emit(
                cx,
                sq,
                batch,
                &header,
                wqe,
                offset..offset.saturating_add(len),
            )?;
            if self.flush_twice && matches!(header.op, Op::Flush { .. }) {
                batch.flush_for_rxe(&header);
            }
            budget.spend(len);
            sq.sequence.advance(end, header.ack_request);
            if service != Service::Rc {
                sq.acknowledge(end);
            }
        }
        Ok(())
    }

    /// Faults in the place for a response before asking for it, so that it need not come twice.
    fn probe_sink(
        &mut self,
        cx: impl Context<P>,
        sq: &mut Sq<P>,
        wqe: &Wqe,
        offset: u32,
    ) -> Result<(), Blocked> {
        let probe = match sq
            .outstanding
            .memory(cx.accessor(), wqe.position, &wqe.request)
        {
            Source::Memory(buffer) if offset < wqe.request.len => {
                // If the fault that a response met has failed, `sink` is what remembers that.
                let wait = match wqe.position == sq.outstanding.head() {
                    true => &mut self.sink,
                    false => &mut sq.page,
                };
                Dma::new(cx, wait).hold(&buffer, offset, 1).map(drop)
            }
            _ => Ok(()),
        };
        probe.map_err(|stop| sq.stopped(cx, wqe, stop))
    }
}

/// Sends one packet with the given `bytes` of the request's data.
#[inline]
pub(super) fn emit<P: Platform>(
    cx: impl Context<P>,
    sq: &mut Sq<P>,
    batch: &mut impl Batch,
    header: &Header,
    wqe: &Wqe,
    bytes: core::ops::Range<u32>,
) -> Result<(), Blocked> {
    let len = bytes.end.saturating_sub(bytes.start);
    // QP1's queue is short, and connecting must not wait for some process's backlog.
    let room = matches!(cx.kind(), QpKind::Rc | QpKind::Gsi) || !batch.congested();
    let Some(mut packet) = room.then(|| batch.start(header, len)).flatten() else {
        return Err(sq.retry.wait(cx, Wait::Room, time::PAUSE));
    };
    let source = sq
        .outstanding
        .memory(cx.accessor(), wqe.position, &wqe.request);
    let data = Slice {
        source,
        offset: bytes.start,
        len,
    };
    if let Err(stop) = Dma::new(cx, &mut sq.page).send(&data, &mut packet) {
        return Err(sq.stopped(cx, wqe, stop));
    }
    packet.finish();
    sq.emitted = header.service != Service::Rc;
    Ok(())
}
