// SPDX-License-Identifier: GPL-2.0

//! The requester: takes send requests in order, starts them, and completes them in order.
//!
//! This file, `start` and `complete` are what both paths share. `transmit` makes packets and
//! `response` takes the answers; `local` does both in one step, for a peer on the same device.

mod complete;
mod local;
mod outstanding;
mod response;
mod start;
mod timer;
mod transmit;
mod window;

use super::{
    buffer::{Buffer, Gate, Source},
    Budget, Cx, Turn,
};
use crate::{
    ids::QpNumber,
    memory::Need,
    queue::{Destination, SendQueue},
    wire::{Psn, Route},
};
use kernel::cpu::CpuId;
use outstanding::{Outstanding, Payload, Request};
use rdma::verbs::{QpKind, QpSettings, QpState};
use timer::Timer;
use window::Window;

/// Who is sending an unreliable service's packets.
#[derive(Clone, Copy, PartialEq)]
enum Claim {
    Nobody,
    Caller,
    Worker,
}

/// A request cannot go on for now.
struct Blocked;

pub(super) struct Requester {
    queue: Outstanding,
    /// The position of the request that is being sent.
    next: u32,
    window: Window,
    settings: QpSettings,
    /// The way to a connected peer.
    route: Option<Route>,
    local: bool,
    /// How many started requests still want a response.
    responses_due: u8,
    timer: Timer,
    /// For what is sent, and for both ends on the local path.
    gate: Gate,
    /// For what responses bring.
    sink: Gate,
    /// Whether a response met a fault, and must be asked for again.
    sink_parked: bool,
    /// On the local path, the bytes of the current message that have been copied.
    copied: u32,
    /// On the local path, the result of an atomic that has yet to be stored.
    fetched: Option<u64>,
    /// The CPU that sent the latest packets of a reliable service.
    sender: Option<CpuId>,
    /// Whether the next answer is to look in the ring.
    deferred: bool,
    claim: Claim,
    /// Whether an unreliable service has sent packets in this turn.
    emitted: bool,
    notify_drained: bool,
    /// Whether a FLUSH has timed out. The peer may be rxe, so each is now sent in its form too.
    flush_twice: bool,
}

/// The memory of the request at `position`.
#[inline]
fn memory<'a>(cx: Cx<'a>, queue: &'a Outstanding, position: u32, request: &Request) -> Source<'a> {
    match queue.payload(position) {
        Payload::Inline(bytes) => Source::Bytes(bytes),
        Payload::Sges(sges) => Source::Memory(Buffer {
            who: &cx.qp.who,
            sges,
            need: match request.action.fills_buffer() {
                true => Need::LocalWrite,
                false => Need::LocalRead,
            },
            wanted: request.len,
        }),
    }
}

impl Requester {
    pub(super) fn new(queue: SendQueue) -> kernel::error::Result<Self> {
        Ok(Self {
            queue: Outstanding::new(queue)?,
            next: 0,
            window: Window::default(),
            settings: QpSettings::default(),
            route: None,
            local: false,
            responses_due: 0,
            timer: Timer::Off,
            gate: Gate::default(),
            sink: Gate::default(),
            sink_parked: false,
            copied: 0,
            fetched: None,
            sender: None,
            deferred: false,
            claim: Claim::Nobody,
            emitted: false,
            notify_drained: false,
            flush_twice: false,
        })
    }

    pub(super) fn settings(&self) -> &QpSettings {
        &self.settings
    }

    pub(super) fn next_psn(&self) -> Psn {
        window::psn(self.window.assigned())
    }

    pub(super) fn signals_all(&self) -> bool {
        self.queue.source.rules().signal_all
    }

    /// Whether any request is in progress.
    pub(super) fn is_busy(&self) -> bool {
        self.queue.front().is_some()
    }

    pub(super) fn configure(
        &mut self,
        cx: Cx<'_>,
        settings: &QpSettings,
        peer: Option<Destination>,
        change: (QpState, QpState),
        notify_drained: bool,
    ) {
        self.settings = *settings;
        let dest = QpNumber(settings.dest_qp);
        self.route = peer.map(|peer| Route::new(peer.path, cx.qp.number(), dest));
        self.local = peer.is_some_and(|peer| peer.local);
        match change {
            (QpState::Rtr, QpState::Rts) => self.window = Window::new(settings.sq_psn.into()),
            (QpState::Rts, QpState::Sqd) => self.notify_drained = notify_drained,
            (QpState::Sqd, QpState::Sqd) => {}
            // What was posted before the consumer saw the error must not run.
            (QpState::Sqe, _) => {
                (0..=self.queue.source.capacity()).for_each(|_| _ = self.flush_one(cx))
            }
            _ => self.notify_drained = false,
        }
    }

    /// Forgets every request, without completions.
    pub(super) fn reset(&mut self) {
        self.queue.clear();
        self.abandon();
    }

    pub(super) fn forget_settings(&mut self) {
        (self.settings, self.route, self.local) = (QpSettings::default(), None, false);
        (self.window, self.notify_drained) = (Window::default(), false);
        self.flush_twice = false;
    }

    /// Forgets how far the requests in progress had come.
    fn abandon(&mut self) {
        self.next = self.queue.head();
        self.window = Window::new(self.window.assigned());
        (self.responses_due, self.copied, self.fetched) = (0, 0, None);
        (self.timer, self.sink_parked) = (Timer::Off, false);
        self.gate.clear();
        self.sink.clear();
    }

    /// Takes a turn for a doorbell or a worker.
    ///
    /// Packets travel through per-CPU queues, so those sent from two CPUs can overtake each other.
    /// A reliable service therefore leaves the work to the next answer while another CPU's packets
    /// are out. An unreliable one has no answers: whoever sends packets claims the queue, and comes
    /// back for another turn once bottom halves have been on. `claimed` is that caller's token.
    #[inline]
    pub(super) fn run(&mut self, cx: Cx<'_>, state: QpState, claimed: &mut bool) -> Turn {
        if cx.qp.kind == QpKind::Rc {
            let sending = matches!(state, QpState::Rts | QpState::Sqd) && !self.sink_parked;
            if sending && self.window.awaits_answer() && self.sender != Some(CpuId::current()) {
                // That answer may be lost, and a pause may have taken the place of its timer.
                self.deferred = true;
                self.watch_for_answer(cx);
                return Turn::Idle;
            }
            return self.turn(cx, state);
        }
        if self.claim != Claim::Nobody && !*claimed {
            return Turn::Idle;
        }
        let turn = self.turn(cx, state);
        *claimed = core::mem::take(&mut self.emitted);
        self.claim = match *claimed {
            true => Claim::Caller,
            false => Claim::Nobody,
        };
        match *claimed {
            true => Turn::More,
            false => turn,
        }
    }

    /// Passes the caller's claim, if it has one, to the worker.
    pub(super) fn hand_over(&mut self, claimed: bool) {
        if claimed {
            self.claim = Claim::Worker;
        }
    }

    /// Whether a claim was passed to the worker.
    pub(super) fn take_over(&self) -> bool {
        self.claim == Claim::Worker
    }

    #[inline]
    fn turn(&mut self, cx: Cx<'_>, state: QpState) -> Turn {
        let mut budget = Budget::new();
        match state {
            QpState::Rts | QpState::Sqd if self.may_send() => {}
            QpState::Error | QpState::Sqe => {
                while !budget.is_spent() && self.flush_one(cx).is_some() {
                    budget.spend(0);
                }
                return budget.turn();
            }
            _ => return Turn::Idle,
        }
        let fetch = state == QpState::Rts;
        match self.route.as_ref().filter(|_| !self.local).cloned() {
            Some(route) => {
                let mut batch = cx.port().endpoint.batch(cx.bh, &route);
                self.each_request(cx, fetch, &mut budget, |this, request, budget| {
                    this.transmit(cx, &mut batch, request, budget)
                });
                self.watch_for_answer(cx);
            }
            None => self.each_request(cx, fetch, &mut budget, |this, request, budget| {
                match cx.qp.kind.is_datagram() {
                    true => this.send_datagram(cx, request, budget),
                    false => this.copy_message(cx, request, budget),
                }
            }),
        }
        self.deferred = budget.is_spent();
        budget.turn()
    }

    /// Calls `send` on each request in order, until one is blocked or the budget is spent.
    #[inline]
    fn each_request(
        &mut self,
        cx: Cx<'_>,
        fetch: bool,
        budget: &mut Budget,
        mut send: impl FnMut(&mut Self, &Request, &mut Budget) -> Result<(), Blocked>,
    ) {
        while !budget.is_spent() {
            let handle = |number| cx.port().resolve(cx.bh, cx.qp.who.pd, number);
            if self.next == self.queue.tail() && !(fetch && self.queue.fetch(handle).is_some()) {
                break;
            }
            let step = self.start(cx).and_then(|request| {
                match self.window.cursor() < request.end {
                    true => send(self, &request, budget)?,
                    false => budget.spend(0),
                }
                if self.window.cursor() >= request.end {
                    self.next = self.next.wrapping_add(1);
                }
                Ok(())
            });
            if !self.retire(cx) || step.is_err() {
                return;
            }
        }
        self.report_drained(cx);
    }
}
