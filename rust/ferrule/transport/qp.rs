// SPDX-License-Identifier: GPL-2.0

//! A queue pair: what it is made of, and the ways into its requester and responder.

use super::{requester::Requester, responder::Responder, Budget, Cx, Port, Turn};
use crate::{
    counters::Counter,
    ids::{PdId, QpNumber},
    limits::{MAX_INLINE, MAX_SGE, MAX_WR},
    memory::{Accessor, Wake},
    queue::{abi::QpReply, Cq, RecvQueue, Rules, SendPoster, SendQueue},
    wire::{Op, Packet, Service},
};
use core::net::IpAddr;
use kernel::{
    prelude::*,
    static_lock_class,
    sync::{atomic::Atomic, Arc},
};
use rdma::{
    base::{
        rcu::Entry,
        sync::{cond_resched, smp_mb, Bh, SpinLockBh, SpinLockIrq},
        work::{Job, Work},
    },
    new_spinlock_bh, new_spinlock_irq,
    verbs::{
        QpCapacity, QpHandle, QpKind, QpState, RecvRequest, SendRequest, SrqAttributes, Upcall,
        User,
    },
};

/// The numbers of ordinary queue pairs. The first 16 are left for special ones.
const NUMBERS: core::ops::RangeInclusive<u32> = 16..=QpNumber::MULTICAST.0 - 1;

/// What a queue pair is made from.
pub(crate) struct Parts<'a> {
    pub(crate) port: &'a Arc<Port>,
    pub(crate) pd: PdId,
    pub(crate) kind: QpKind,
    pub(crate) capacity: QpCapacity,
    pub(crate) signal_all: bool,
    pub(crate) send_cq: Arc<Cq>,
    pub(crate) recv_cq: Arc<Cq>,
    pub(crate) srq: Option<Arc<RecvQueue>>,
    pub(crate) handle: QpHandle,
    pub(crate) upcall: Arc<Upcall>,
    pub(crate) user: Option<User<'a>>,
}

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
    /// For kernel users, who may post with interrupts off.
    #[pin]
    poster: SpinLockIrq<SendPoster>,
}

impl Qp {
    /// Makes a queue pair, which stays alive until [`Qp::destroy`].
    pub(crate) fn new(parts: Parts<'_>) -> Result<Arc<Self>> {
        let (port, kind, asked) = (parts.port, parts.kind, parts.capacity);
        if asked.send_wr > MAX_WR || asked.send_sge > MAX_SGE || asked.inline > MAX_INLINE {
            return Err(EINVAL);
        }
        let rules = Rules {
            kind,
            kernel: parts.user.is_none(),
            signal_all: parts.signal_all,
            max_sges: asked.send_sge,
            max_inline: asked.inline,
            max_sge_len: port.memory.max_sge_len(),
        };
        let (sends, poster) = SendQueue::new(asked.send_wr, rules)?;
        let mut own = SrqAttributes {
            max_wr: 0,
            max_sge: 0,
            limit: 0,
        };
        let shares_receives = parts.srq.is_some();
        let receives = parts.srq.map(Ok).unwrap_or_else(|| {
            (own.max_wr, own.max_sge) = (asked.recv_wr, asked.recv_sge);
            let queue = RecvQueue::new(parts.pd, own, parts.upcall.clone());
            queue.inspect(|queue| own = queue.attributes())
        })?;
        if let Some(user) = &parts.user {
            let recv = (!shares_receives).then(|| receives.offer(user));
            user.reply(&QpReply {
                recv: recv.transpose()?.unwrap_or_default(),
                send: sends.offer(user)?,
            })?;
        }

        let place = port.qps.reserve(match kind {
            QpKind::Gsi => QpNumber::GSI.0..=QpNumber::GSI.0,
            _ => NUMBERS,
        })?;
        let (number, responder) = (QpNumber(place.number()), Responder::new(kind)?);
        let qp = pin_init!(Self {
            port: port.clone(),
            kind,
            who: Accessor {
                pd: parts.pd,
                qp: number,
                kernel: rules.kernel,
            },
            handle: parts.handle,
            upcall: parts.upcall,
            capacity: QpCapacity {
                send_wr: sends.capacity(),
                send_sge: asked.send_sge,
                inline: sends.rules().max_inline,
                recv_wr: own.max_wr,
                recv_sge: own.max_sge,
            },
            send_cq: parts.send_cq,
            recv_cq: parts.recv_cq,
            receives,
            shares_receives,
            state: Atomic::new(QpState::Reset as u32),
            requester <- new_spinlock_bh!(Requester::new(sends)),
            responder <- new_spinlock_bh!(responder),
            send_work <- Work::new(static_lock_class!()),
            recv_work <- Work::new(static_lock_class!()),
            poster <- new_spinlock_irq!(poster),
        });
        let qp = Arc::pin_init(qp, GFP_KERNEL_ACCOUNT)?;
        let send_job = Job::new(qp.clone(), Self::send_job, port.workers.anywhere.clone())?;
        let recv_job = Job::new(qp.clone(), Self::recv_job, port.workers.here.clone())?;
        place.fill(Entry::new(qp.clone(), GFP_KERNEL_ACCOUNT)?);
        qp.send_work.start(send_job);
        qp.recv_work.start(recv_job);
        Ok(qp)
    }

    /// Stops the queue pair for good. It waits for no fault and no grace period: a packet that has
    /// already found it sees it reset.
    pub(crate) fn destroy(self: &Arc<Self>) {
        self.reset();
        self.send_work.stop();
        self.recv_work.stop();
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

    /// Adds a kernel user's send request, which [`Qp::posted`] starts.
    pub(crate) fn post_send(&self, request: &SendRequest<'_>) -> Result {
        if !takes_sends(self.state()) {
            return Err(EINVAL);
        }
        let route = |address: &_| self.port.destination(address, true);
        self.poster.lock().post(request, route)
    }

    /// Starts what a kernel user has posted: here, unless interrupts are off.
    pub(crate) fn posted(self: &Arc<Self>) {
        match Bh::can_disable() {
            true => _ = self.drive(false, || ()),
            false => self.send_work.schedule(),
        }
    }

    /// Adds a kernel user's receive request.
    pub(crate) fn post_recv(&self, request: &RecvRequest<'_>) -> Result {
        if self.shares_receives || self.state() == QpState::Reset {
            return Err(EINVAL);
        }
        self.receives.post(request)?;
        // Either the flush that follows an error sees the request, or this sees the error.
        smp_mb();
        if self.state() == QpState::Error {
            self.recv_work.schedule();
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

    fn send_job(self: &Arc<Self>) {
        let claimed = {
            let (bh, qp) = (&Bh::disable(), self);
            let mut requester = self.requester.lock(bh);
            requester.check_timer(Cx { bh, qp });
            requester.take_over()
        };
        self.drive(claimed, cond_resched);
    }

    pub(super) fn recv_job(self: &Arc<Self>) {
        for _ in 0..Budget::TURNS {
            let bh = Bh::disable();
            if self.responder.lock(&bh).run(Cx { bh: &bh, qp: self }) == Turn::Idle {
                return;
            }
            drop(bh);
            cond_resched();
        }
        self.recv_work.schedule();
    }
}

/// Whether sends may be posted, if only to wait or to be flushed (IBA 10.8.2).
fn takes_sends(state: QpState) -> bool {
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
