// SPDX-License-Identifier: GPL-2.0

//! The responder: takes a peer's requests in order, and waits when it must.
//!
//! It is busy while it waits for a page or answers a READ that is longer than one turn. Packets
//! that arrive meanwhile are kept, and a worker takes them up in order. `sequence` decides what
//! each packet is, `execute` or `operate` carries it out, and `answer` replies.

mod answer;
mod backlog;
mod execute;
mod halt;
mod operate;
mod sequence;

pub(super) use execute::{Executor, Piece};
pub(super) use halt::Halt;

use super::{
    buffer::{Gate, Source, Stop},
    delay, Budget, Cx, Turn,
};
use crate::{
    counters::Counter,
    ids::QpNumber,
    queue::Destination,
    wire::{Header, Op, Origin, Packet, Path, Psn, Route, Syndrome},
};
use answer::{History, Stream};
use backlog::{Backlog, Kept};
use kernel::prelude::*;
use rdma::{
    base::work::now,
    verbs::{Event, QpKind, QpSettings, QpState},
};

/// A failed queue pair looks for receives to flush after 1 ms, and at doubling intervals up to
/// this.
const LAST_LOOK: u64 = 8_000_000_000;

/// A packet has met a page fault.
struct Parked;

/// The wait for one packet's page.
struct Stall {
    psn: Psn,
    deadline: u64,
    repeats: u8,
    /// How many RNR NAKs it has caused.
    naks: u8,
}

pub(super) struct Responder {
    executor: Executor,
    /// The way to a connected peer.
    route: Option<Route>,
    local: bool,
    gate: Gate,
    stall: Option<Stall>,
    backlog: Backlog,
    stream: Option<Stream>,
    history: History,
    /// Whether the requester has been told to go back, and has not yet.
    nak_sent: bool,
    /// Whether packets have been placed that no answer has covered yet.
    owes_ack: bool,
    established: bool,
    /// In the error state, how long until the next look for receives; zero before the first flush.
    next_look: u64,
}

impl Responder {
    pub(super) fn new(kind: QpKind) -> Result<Self> {
        Ok(Self {
            executor: Executor::new(),
            route: None,
            local: false,
            gate: Gate::default(),
            stall: None,
            backlog: Backlog::default(),
            stream: None,
            history: History::new(kind)?,
            nak_sent: false,
            owes_ack: false,
            established: false,
            next_look: 0,
        })
    }

    pub(super) fn next_psn(&self) -> Psn {
        self.executor.expected
    }

    pub(super) fn configure(
        &mut self,
        cx: Cx<'_>,
        settings: &QpSettings,
        peer: Option<Destination>,
        change: (QpState, QpState),
    ) {
        self.executor.settings = *settings;
        let dest = QpNumber(settings.dest_qp);
        self.route = peer.map(|peer| Route::new(peer.path, cx.qp.number(), dest));
        self.local = peer.is_some_and(|peer| peer.local);
        if change == (QpState::Init, QpState::Rtr) {
            self.executor.expected = Psn::new(settings.rq_psn);
        }
    }

    /// Forgets everything, without completions.
    pub(super) fn reset(&mut self, cx: Cx<'_>) {
        self.abandon(cx);
        self.executor = Executor::new();
        self.history.clear();
        (self.route, self.local, self.next_look) = (None, false, 0);
        (self.nak_sent, self.owes_ack, self.established) = (false, false, false);
        if !cx.qp.shares_receives {
            cx.qp.receives.clear(cx.bh);
        }
    }

    /// Stops waiting and answering, and says how many kept packets that drops.
    fn abandon(&mut self, cx: Cx<'_>) -> usize {
        self.gate.clear();
        (self.stall, self.stream) = (None, None);
        self.backlog.clear(cx)
    }

    #[inline]
    fn is_busy(&self) -> bool {
        self.stream.is_some() || !self.backlog.is_empty()
    }

    /// Whether a request from `source` to `dest` is one to take now.
    #[inline]
    fn listens(&mut self, cx: Cx<'_>, ends: (core::net::IpAddr, core::net::IpAddr)) -> bool {
        let state = cx.qp.state();
        if matches!(state, QpState::Reset | QpState::Init | QpState::Error) {
            return false;
        }
        let Some(path) = self.route.as_ref().map(Route::path) else {
            return cx.qp.kind.is_datagram();
        };
        if ends != (path.dest, path.source) {
            return false;
        }
        if state == QpState::Rtr && !core::mem::replace(&mut self.established, true) {
            cx.qp.upcall.raise(Event::Established);
        }
        true
    }

    /// Handles a request packet, and says whether it was taken.
    #[inline]
    pub(super) fn receive(&mut self, cx: Cx<'_>, packet: &Packet<'_>) -> bool {
        if !self.listens(cx, (packet.origin.source, packet.origin.dest)) {
            return false;
        }
        if self.is_busy() || self.stall.is_some() {
            if let Some(taken) = self.hold_back(cx, packet) {
                return taken;
            }
        }
        if self.process(cx, packet).is_err() {
            let kept = self.backlog.push(cx, Kept::copy(packet));
            self.park(cx, packet.header.psn, kept);
        } else if self.stream.is_some() && self.run(cx) == Turn::More {
            cx.qp.stream();
        }
        true
    }

    /// Keeps or drops a packet that must not be handled now. Returns `None` for one that may be.
    #[cold]
    fn hold_back(&mut self, cx: Cx<'_>, packet: &Packet<'_>) -> Option<bool> {
        let psn = packet.header.psn;
        if cx.qp.kind != QpKind::Rc {
            return self
                .is_busy()
                .then(|| self.backlog.push(cx, Kept::copy(packet)));
        }
        let busy = self.is_busy();
        let stall = self.stall.as_mut().filter(|_| self.gate.is_waiting());
        match stall {
            // The requester was told to come back to the stalled packet.
            Some(stall) if !busy => return stall.psn.is_before(psn).then_some(false),
            None if !busy => return None,
            Some(stall) if stall.psn == psn => {
                cx.port().counters.inc(Counter::DuplicateRequests);
                stall.repeats = stall.repeats.saturating_add(1);
                if stall.repeats >= delay::MAX_REPEATS {
                    self.give_up(cx);
                }
                return Some(true);
            }
            _ => {}
        }
        // A requester that goes back to a READ wants nothing that was under way.
        let behind = |stream: &Stream| !stream.psn().is_before(psn);
        if matches!(packet.header.op, Op::Read(_)) && self.stream.as_ref().is_some_and(behind) {
            self.abandon(cx);
            return None;
        }
        if self
            .backlog
            .newest()
            .is_some_and(|kept| !kept.is_before(psn))
        {
            cx.port().counters.inc(Counter::DuplicateRequests);
            return Some(true);
        }
        let kept = self.backlog.push(cx, Kept::copy(packet));
        if !kept && self.gate.is_waiting() {
            self.give_up(cx);
        }
        Some(kept)
    }

    /// Starts or goes on waiting for the page of packet `psn`, if that could be `kept`.
    #[cold]
    fn park(&mut self, cx: Cx<'_>, psn: Psn, kept: bool) {
        // Each page gets a deadline of its own, so the requester must hear of each step, or a run
        // of slow pages would use up its retries.
        if core::mem::take(&mut self.owes_ack) {
            self.ack(cx, self.executor.expected.sub(1));
        }
        let patience = delay::patience(&self.executor.settings);
        let stall = self.stall.take().filter(|stall| stall.psn == psn);
        let stall = self.stall.insert(stall.unwrap_or_else(|| Stall {
            psn,
            deadline: now().saturating_add(patience),
            repeats: 0,
            naks: 0,
        }));
        match kept && stall.naks == 0 {
            true => cx.qp.recv_work.schedule_at(stall.deadline),
            false => self.give_up(cx),
        }
    }

    /// Stops keeping packets for a fault. The gate stays, to report if the fault fails.
    fn give_up(&mut self, cx: Cx<'_>) {
        if cx.qp.kind != QpKind::Rc {
            let dropped = self.abandon(cx).saturating_sub(1);
            cx.port()
                .counters
                .add(Counter::DroppedPackets, dropped as u64);
            return self.executor.drop_message(cx);
        }
        self.backlog.clear(cx);
        self.stream = None;
        if let Some(stall) = &mut self.stall {
            let (psn, code) = (stall.psn, delay::fault_rnr_code(stall.naks));
            stall.naks = stall.naks.saturating_add(1);
            self.nak(cx, psn, Syndrome::Rnr(code));
        }
    }

    /// Takes a turn at what has been waiting.
    pub(super) fn run(&mut self, cx: Cx<'_>) -> Turn {
        let mut budget = Budget::new();
        while !budget.is_spent() {
            if cx.qp.state() == QpState::Error {
                return self.flush(cx, budget);
            }
            if !self.is_busy() {
                return Turn::Idle;
            }
            if let Some(stall) = self.stall.as_ref().filter(|_| self.gate.is_waiting()) {
                match now() >= stall.deadline {
                    true => self.give_up(cx),
                    false => cx.qp.recv_work.schedule_at(stall.deadline),
                }
                return Turn::Idle;
            }
            let parked = match self.stream {
                Some(_) => self.answer_read(cx, &mut budget),
                None => self.process_kept(cx, &mut budget),
            };
            if let Err(psn) = parked {
                self.park(cx, psn, true);
                return Turn::Idle;
            }
        }
        Turn::More
    }

    /// Handles the oldest kept packet, or returns its PSN if it has to wait.
    fn process_kept(&mut self, cx: Cx<'_>, budget: &mut Budget) -> Result<(), Psn> {
        let mut backlog = core::mem::take(&mut self.backlog);
        let result = backlog.oldest().map_or(Ok(()), |kept| {
            let packet = kept.packet();
            budget.spend(packet.payload.len() as u32);
            self.process(cx, &packet).map_err(|_| packet.header.psn)
        });
        if result.is_ok() {
            backlog.drop_oldest(cx);
        }
        self.backlog = backlog;
        result
    }

    fn flush(&mut self, cx: Cx<'_>, mut budget: Budget) -> Turn {
        self.abandon(cx);
        while self.executor.flush_one(cx).is_some() {
            budget.spend(0);
            if budget.is_spent() {
                return Turn::More;
            }
        }
        if self.next_look == 0 && cx.qp.shares_receives {
            cx.qp.upcall.raise(Event::LastWqeReached);
        }
        // A process posts receives without telling, often just now, to see its queue drain.
        self.next_look = self.next_look.saturating_mul(2).max(1_000_000);
        if self.next_look <= LAST_LOOK && !cx.qp.who.kernel && !cx.qp.shares_receives {
            let deadline = now().saturating_add(self.next_look);
            cx.qp.recv_work.schedule_at(deadline);
        }
        Turn::Idle
    }

    /// The executor, for the queue pair `from` on this device, if a packet of that queue pair with
    /// this `path` and `psn` would be taken and its answer would reach it.
    #[inline]
    pub(super) fn local(
        &mut self,
        cx: Cx<'_>,
        from: QpNumber,
        path: &Path,
        psn: Psn,
    ) -> Option<&mut Executor> {
        let in_step = cx.qp.kind != QpKind::Rc
            || self.local && self.executor.settings.dest_qp == from.0 && self.next_psn() == psn;
        (in_step && !self.is_busy() && self.listens(cx, (path.source, path.dest)))
            .then_some(&mut self.executor)
    }

    /// Takes a datagram of this device straight from its sender's memory. If it has to wait, it is
    /// kept as a packet would be. Only the sender's own memory can stop it.
    pub(super) fn local_datagram(
        &mut self,
        cx: Cx<'_>,
        (header, origin): (&Header, &Origin),
        (source, len): (Source<'_>, u32),
        (sender, gate): (Cx<'_>, &mut Gate),
    ) -> Result<(), Stop> {
        let (Op::Datagram { deth, extra }, true) =
            (header.op, self.listens(cx, (origin.source, origin.dest)))
        else {
            cx.port().counters.inc(Counter::DroppedPackets);
            return Ok(());
        };
        let busy = self.is_busy();
        if !busy {
            let (own, fields) = ((cx, &mut self.gate), (deth, extra, header.solicited));
            let from = Some((sender, &mut *gate));
            match (self.executor).datagram(own, fields, origin, (source, len), from) {
                Err(Halt::Sender(stop)) => return Err(stop),
                Err(Halt::Parked) => {}
                result => return Ok(_ = self.settle_unreliable(cx, result)),
            }
        }
        let mut kept = Kept::new(header, origin, len as usize);
        if let Some(kept) = &mut kept {
            source.read(sender, gate, kept.payload_mut())?;
        }
        match (self.backlog.push(cx, kept), busy) {
            (kept, false) => self.park(cx, header.psn, kept),
            (false, true) => cx.port().counters.inc(Counter::DroppedPackets),
            (true, true) => {}
        }
        Ok(())
    }
}
