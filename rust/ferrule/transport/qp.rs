// SPDX-License-Identifier: GPL-2.0

//! A queue pair: what it is made of, and the ways into its requester and responder.

use super::{requester::Requester, responder::Responder, Budget, Cx, Port, Turn};
use crate::{
    counters::Counter,
    ids::QpNumber,
    memory::{Accessor, Wake},
    queue::{Cq, RecvQueue, SendPoster},
    wire::{Op, Packet, Service},
};
use core::net::IpAddr;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed},
        Arc,
    },
};
use rdma::{
    base::{
        sync::{cond_resched, Bh, SpinLockBh},
        work::{now, Work},
    },
    verbs::{QpCapacity, QpHandle, QpKind, QpState, Upcall},
};

/// How long a READ response waits for the worker of its own CPU, in nanoseconds. A real-time task
/// that polls there keeps that worker from running at all.
const TAKE_OVER: u64 = 4_000_000;

#[pin_data]
pub(crate) struct Qp {
    pub(super) port: Arc<Port>,
    pub(super) kind: QpKind,
    /// Who the memory subsystem sees.
    pub(super) who: Accessor,
    pub(super) handle: QpHandle,
    pub(super) upcall: Arc<Upcall>,
    pub(super) capacity: QpCapacity,
    pub(super) send_cq: Arc<Cq>,
    pub(super) recv_cq: Arc<Cq>,
    pub(super) receives: Arc<RecvQueue>,
    pub(super) shares_receives: bool,
    /// A [`QpState`]. The consumer changes it under both locks below, an error under either.
    pub(super) state: Atomic<u32>,
    #[pin]
    pub(super) requester: SpinLockBh<Requester>,
    #[pin]
    pub(super) responder: SpinLockBh<Responder>,
    #[pin]
    pub(super) send_work: Work<Self>,
    #[pin]
    pub(super) recv_work: Work<Self>,
    /// Goes on with a long READ response on the CPU that began it, so that it stays in order.
    #[pin]
    pub(super) stream_work: Work<Self>,
    /// Whether `stream_work` has had a turn, and wants another, since `recv_work` last looked.
    pub(super) streaming: AtomicFlag,
    /// Where a kernel user posts sends; `None` for a process.
    pub(super) poster: Option<SendPoster>,
}

impl Qp {
    /// Stops the queue pair for good. It waits for no fault and no grace period: a packet that has
    /// already found it sees it reset.
    pub(crate) fn destroy(self: &Arc<Self>) {
        self.reset();
        self.send_work.stop();
        self.recv_work.stop();
        self.stream_work.stop();
        self.port.memory.forget_qp(self.number());
        self.port.qps.remove(self.number().0);
    }

    #[inline]
    pub(crate) fn number(&self) -> QpNumber {
        self.who.qp
    }

    #[inline]
    pub(super) fn service(&self) -> Service {
        match self.kind {
            QpKind::Rc => Service::Rc,
            QpKind::Uc => Service::Uc,
            QpKind::Ud | QpKind::Gsi => Service::Ud,
        }
    }

    pub(crate) fn attach(&self, group: IpAddr) -> Result {
        self.port.attach(group, self.number())
    }

    pub(crate) fn detach(&self, group: IpAddr) -> Result {
        self.port.detach(group, self.number())
    }

    /// Starts what a process has put in its ring.
    pub(crate) fn doorbell(self: &Arc<Self>) -> Result {
        if !self.drive(false, cond_resched) {
            return Ok(());
        }
        let bh = &Bh::disable();
        let mut requester = self.requester.lock(bh);
        match self.state() {
            // Receives have no doorbell of their own.
            QpState::Error => self.recv_work.schedule(),
            // The requests are in the ring already, and must not run later.
            state if !takes_sends(state) => {
                requester.reset();
                return Err(EINVAL);
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives the requester its turns, calling `rest` between them with bottom halves as they were.
    /// Says whether it found the queue pair in a state that does not send. For `claimed`, see
    /// [`Requester::run`].
    #[inline]
    pub(super) fn drive(self: &Arc<Self>, mut claimed: bool, rest: impl Fn()) -> bool {
        let mut stopped = false;
        for _ in 0..Budget::TURNS {
            let bh = Bh::disable();
            let mut requester = self.requester.lock(&bh);
            let state = self.state();
            stopped = !matches!(state, QpState::Rts | QpState::Sqd);
            if requester.run(Cx { bh: &bh, qp: self }, state, &mut claimed) == Turn::Idle {
                return stopped;
            }
            drop(requester);
            drop(bh);
            rest();
        }
        self.requester
            .with(|requester| requester.hand_over(claimed));
        self.send_work.schedule();
        stopped
    }

    pub(super) fn send_job(self: &Arc<Self>) {
        let claimed = {
            let (bh, qp) = (&Bh::disable(), self);
            let mut requester = self.requester.lock(bh);
            requester.check_timer(Cx { bh, qp });
            requester.take_over()
        };
        self.drive(claimed, cond_resched);
    }

    /// Gives the responder its turns, telling `after` how each ended. Says how the last did.
    fn respond(self: &Arc<Self>, after: impl Fn(Turn)) -> Turn {
        for _ in 0..Budget::TURNS {
            let bh = Bh::disable();
            let turn = self.responder.lock(&bh).run(Cx { bh: &bh, qp: self });
            after(turn);
            if turn == Turn::Idle {
                return turn;
            }
            drop(bh);
            cond_resched();
        }
        Turn::More
    }

    /// Has the rest of a READ response sent from this CPU or, if that stays taken, from another.
    pub(super) fn stream(&self) {
        self.stream_work.schedule();
        self.recv_work.schedule_at(now().saturating_add(TAKE_OVER));
    }

    pub(super) fn stream_job(self: &Arc<Self>) {
        if self.respond(|turn| self.streaming.store(turn == Turn::More, Relaxed)) == Turn::More {
            self.stream_work.schedule();
        }
    }

    pub(super) fn recv_job(self: &Arc<Self>) {
        if self.streaming.xchg(false, Relaxed) {
            self.recv_work.schedule_at(now().saturating_add(TAKE_OVER));
        } else if self.respond(|_| ()) == Turn::More {
            self.recv_work.schedule();
        }
    }
}

/// Whether sends may be posted, if only to wait or to be flushed (IBA 10.8.2).
pub(super) fn takes_sends(state: QpState) -> bool {
    !matches!(state, QpState::Reset | QpState::Init | QpState::Rtr)
}

impl Wake for Qp {
    fn wake(&self) {
        self.send_work.schedule();
        self.recv_work.schedule();
    }
}

impl Cx<'_> {
    /// Handles a packet for this queue pair.
    #[inline]
    pub(super) fn receive(self, packet: &Packet<'_>) {
        let (qp, header) = (self.qp, &packet.header);
        let taken = header.service == qp.service()
            && match header.op {
                Op::Ack(_) | Op::AtomicAck { .. } | Op::ReadResponse { .. } => {
                    qp.requester.lock(self.bh).receive(self, packet)
                }
                _ => qp.responder.lock(self.bh).receive(self, packet),
            };
        if !taken {
            self.port().counters.inc(Counter::DroppedPackets);
        }
    }
}
