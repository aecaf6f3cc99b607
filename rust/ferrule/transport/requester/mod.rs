// SPDX-License-Identifier: GPL-2.0

//! The requester: takes send requests in order, starts them, and completes them in order.
//!
//! This file is what both paths share. `transmit` makes packets and `response` takes the answers;
//! `local` does both in one step, for a peer on the same device.

mod local;
mod response;
mod timer;
mod transmit;
mod window;

use super::{
    buffer::{Buffer, Gate, Source},
    journal::{Cause, Effect},
    Budget, Cx, Turn,
};
use crate::{
    device::counters::Counter,
    ids::QpNumber,
    inject::FAIL_QP,
    memory::Need,
    queue::{Action, Destination, Flaw, Payload, Request, SendQueue},
    wire::{Psn, Route},
};
use kernel::cpu::CpuId;
use rdma::verbs::{Event, QpKind, QpSettings, QpState, Status};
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
    queue: SendQueue,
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
}

/// The memory of the request at `position`.
#[inline]
fn memory<'a>(cx: Cx<'a>, queue: &'a SendQueue, position: u32, request: &Request) -> Source<'a> {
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
    pub(super) fn new(queue: SendQueue) -> Self {
        Self {
            queue,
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
        }
    }

    pub(super) fn settings(&self) -> &QpSettings {
        &self.settings
    }

    pub(super) fn next_psn(&self) -> Psn {
        window::psn(self.window.assigned())
    }

    pub(super) fn signals_all(&self) -> bool {
        self.queue.rules().signal_all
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
            (QpState::Sqe, _) => (0..=self.queue.capacity()).for_each(|_| _ = self.flush_one(cx)),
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
                self.deferred = true;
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

    /// Returns the request that is being sent, after starting it if it is new.
    #[inline]
    fn start(&mut self, cx: Cx<'_>) -> Result<Request, Blocked> {
        let request = self.queue.get(self.next).filter(|r| r.failed.is_none());
        let mut request = *request.ok_or(Blocked)?;
        if request.started {
            return Ok(request);
        }
        let wants_response = request.action.wants_response();
        if request.fence && self.responses_due != 0
            || wants_response && self.responses_due >= self.settings.max_rd_atomic.max(1)
        {
            return Err(Blocked);
        }
        let packets = self.admit(cx, &request)?;
        (request.first, request.end) = self.window.assign(packets);
        self.responses_due += u8::from(wants_response);
        let kept = self.queue.get_mut(self.next).ok_or(Blocked)?;
        (kept.first, kept.end, kept.started) = (request.first, request.end, true);
        Ok(request)
    }

    /// Checks a new request and says how many sequence numbers it takes. One that takes none
    /// changes a key of this side, and is carried out here.
    #[inline]
    fn admit(&mut self, cx: Cx<'_>, request: &Request) -> Result<u32, Blocked> {
        let (keys, who) = (&cx.port().memory, &cx.qp.who);
        let refused = |status| move |refusal| (status, Cause::Refused(refusal));
        let result = match request.action {
            Action::Invalid(Flaw(status, why)) => Err((status, Cause::Rule(why))),
            _ if FAIL_QP.strikes() => Err((Status::General, Cause::Rule("a failure was injected"))),
            // An earlier request may need the key for a retransmission or a response.
            Action::Invalidate(key) if self.queue.uses(key) => return Err(Blocked),
            Action::Invalidate(key) => (keys.invalidate(cx.bh, who, key, false).map(|()| 0))
                .map_err(refused(Status::LocalOperation)),
            Action::Register(register) => (keys.fast_register(cx.bh, who, register).map(|()| 0))
                .map_err(refused(Status::LocalOperation)),
            Action::Bind(bind) => {
                (keys.bind(cx.bh, who, bind).map(|()| 0)).map_err(refused(Status::WindowBind))
            }
            action if action.fills_buffer() && self.settings.max_rd_atomic == 0 => Err((
                Status::LocalOperation,
                Cause::Rule("max_rd_atomic is zero, which allows no READ or atomic"),
            )),
            action => {
                let packets = match action {
                    Action::Send(_) | Action::Write(..) | Action::Read(_) => {
                        request.len.div_ceil(self.settings.mtu.bytes()).max(1)
                    }
                    _ => 1,
                };
                match memory(cx, &self.queue, self.next, request) {
                    Source::Memory(buffer) => buffer.check(cx, 0),
                    Source::Bytes(_) => Ok(()),
                }
                .map(|()| packets)
                .map_err(|cause| (Status::LocalProtection, cause))
            }
        };
        result.map_err(|(status, cause)| self.fail(cx, self.next, status, cause))
    }

    /// Marks the request at `position` to complete with `status` when its time comes.
    #[cold]
    fn fail(&mut self, cx: Cx<'_>, position: u32, status: Status, cause: Cause) -> Blocked {
        if let Some(request) = self.queue.get_mut(position) {
            request.failed = Some(status);
            cx.note(Effect::Send(request.id, status), cause);
        }
        Blocked
    }

    /// Completes the oldest requests that have ended. Says whether the send queue still works.
    #[inline]
    fn retire(&mut self, cx: Cx<'_>) -> bool {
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
    fn report_drained(&mut self, cx: Cx<'_>) {
        if self.notify_drained && !self.is_busy() {
            self.notify_drained = false;
            cx.qp.upcall.raise(Event::SqDrained);
        }
    }

    /// Completes the oldest request as flushed, if there is one.
    fn flush_one(&mut self, cx: Cx<'_>) -> Option<()> {
        if !self.is_busy() {
            let _ = self.queue.fetch(|_| None);
        }
        let request = self.queue.pop();
        self.abandon();
        let Request { id, action, .. } = request?;
        let completion = cx.completion(id, action.kind(), Status::Flushed, 0);
        cx.complete(&cx.qp.send_cq, &completion, false);
        Some(())
    }
}
