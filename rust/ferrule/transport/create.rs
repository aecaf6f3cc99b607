// SPDX-License-Identifier: GPL-2.0

//! Making a queue pair.

use super::{line::Place, probes::Probes, scheduled::Scheduled, Membership, Port, Qp, Role};
use crate::{
    card::QpLimits,
    check::{KernelQp, NewKernelQp, Watch, Watched},
    queue::{Cq, RecvQueue, Reply, Rules, SendQueue, User},
};
use kernel::{
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{Atomic, AtomicFlag},
        Arc,
    },
};
use protocol::{
    ids::{PdId, QpNumber},
    memory::Accessor,
    Requester, Responder,
};
use rdma::{
    base::{
        netdev::NetDevice,
        rcu::Entry,
        work::{Job, Work},
    },
    new_spinlock_bh,
    verbs::{Process, QpCapacity, QpHandle, QpKind, QpState, SrqAttributes, Upcall},
};

/// What a queue pair is made from.
pub(crate) struct Parts<'a> {
    pub(crate) port: &'a Arc<Port>,
    /// For a queue pair that is to have a schedule. The caller must keep the membership until after
    /// [`Qp::destroy`].
    pub(crate) membership: Option<&'a Membership>,
    pub(crate) netdev: &'a NetDevice,
    pub(crate) pd: PdId,
    pub(crate) kind: QpKind,
    pub(crate) role: Role,
    pub(crate) capacity: QpCapacity,
    pub(crate) limits: QpLimits,
    pub(crate) signal_all: bool,
    pub(crate) send_cq: Arc<Cq>,
    pub(crate) recv_cq: Arc<Cq>,
    pub(crate) srq: Option<Arc<RecvQueue>>,
    pub(crate) handle: QpHandle,
    pub(crate) upcall: Arc<Upcall>,
    pub(crate) user: Option<User<'a>>,
    /// For a kernel user's queue pair that is to be checked.
    pub(crate) client: Option<NewKernelQp<'a>>,
}

impl Qp {
    /// Makes a queue pair, which stays alive until [`Qp::destroy`].
    pub(crate) fn new(parts: Parts<'_>) -> Result<Arc<Self>> {
        let (port, kind, asked) = (parts.port, parts.kind, parts.capacity);
        let limits = parts.limits;
        let within = |asked, limit| port.within("a queue pair", asked, limit);
        let (requests, sges) = (("max_qp_wr", limits.requests), ("max_sge", limits.sges));
        within(("max_send_wr", asked.send_wr), requests)?;
        within(("max_send_sge", asked.send_sge), sges)?;
        within(
            ("max_inline_data", asked.inline),
            ("max_inline", limits.inline),
        )?;
        if parts.srq.is_none() {
            within(("max_recv_wr", asked.recv_wr), requests)?;
            within(("max_recv_sge", asked.recv_sge), sges)?;
        }
        let rules = Rules {
            kind,
            signal_all: parts.signal_all,
            max_sges: asked.send_sge,
            max_inline: asked.inline,
            max_sge_len: port.memory.max_sge_len(),
            limits,
        };
        let context = parts.user.as_ref().map(|user| user.context());
        let abi = context.map(|context| context.abi);
        // An XRC target has no user context, since processes share it and it has no queues to post
        // to. It is still not a kernel user's, and the checking mode's findings name the process
        // that made it.
        let target = matches!(parts.role, Role::Target(_));
        let kernel = abi.is_none() && !target;
        let checked = (!kernel && parts.membership.is_some()).then(Process::current);
        let checked = checked.flatten();
        // A checked send queue gets a spare slot. The provider then accepts one post more than
        // `max_send_wr` allows, so that the watch sees that mistake.
        let slots = asked.send_wr.max(1) + u32::from(checked.is_some());
        let mut sends = SendQueue::new(slots, rules, abi)?;
        let mut own = SrqAttributes {
            max_wr: 0,
            max_sge: 0,
            limit: 0,
        };
        let shares_receives = parts.srq.is_some() || target;
        let has_receives = !shares_receives && parts.role.end().is_none();
        let receives = match parts.srq {
            Some(shared) => shared,
            None => {
                (own.max_wr, own.max_sge) = (asked.recv_wr, asked.recv_sge);
                let queue = RecvQueue::new(parts.pd, own, parts.upcall.clone(), abi)?;
                if has_receives {
                    own = queue.attributes();
                }
                queue
            }
        };
        if let Some(user) = &parts.user {
            let recv = has_receives.then(|| receives.offer(user));
            let (recv, send) = (recv.transpose()?, sends.offer(user)?);
            Reply::Qp { send, recv }.send(user)?;
        }

        let place = match kind {
            QpKind::Gsi => port.qps.reserve(QpNumber::GSI.0..=QpNumber::GSI.0)?,
            _ => port.reserve_number(&port.qps, parts.netdev)?,
        };
        let number = QpNumber(place.number());
        let mut capacity = limits.cap(QpCapacity {
            send_wr: sends.capacity(),
            send_sge: sends.rules().max_sges,
            inline: sends.rules().max_inline,
            recv_wr: own.max_wr,
            recv_sge: own.max_sge,
        });
        sends.set_owner(port.name.clone(), number);
        let poster = if kernel { sends.poster() } else { None };
        let signals = sends.signals();
        let who = Accessor {
            pd: parts.pd,
            qp: number,
            kernel,
            pinned_only: limits.pinned_only,
            in_order: false,
            purpose: None,
        };
        if checked.is_some() || parts.client.is_some() {
            // A card need not grant more than it was asked for.
            (capacity.send_wr, capacity.send_sge) = (asked.send_wr.max(1), asked.send_sge.max(1));
            capacity.inline = asked.inline;
            if has_receives {
                capacity.recv_wr = asked.recv_wr.max(1);
                receives.narrow(capacity.recv_wr);
            }
        }
        let watched = checked.map(|process| Watched {
            process,
            who,
            memory: port.memory.clone(),
            kind,
            capacity,
        });
        // The large parts are made where they go, so that they are not all on the stack at once.
        let qp = try_pin_init!(Self {
            responder <- new_spinlock_bh!(Responder::new(kind)?),
            watch: watched.map(|it| Watch::new(&port.checker, it)).transpose()?,
            kernel_watch: (parts.client).map(|new| KernelQp::new(&new, number, kind, capacity)),
            scheduled: (parts.membership).map(|it| Scheduled::new(it, sends.capacity())).transpose()?,
            requester <- new_spinlock_bh!(Requester::new(sends)?),
            port: port.clone(),
            kind,
            role: parts.role,
            context: context.map(|context| context.id),
            who,
            in_order: Atomic::new(false),
            handle: parts.handle,
            upcall: parts.upcall,
            capacity,
            limits,
            send_cq: parts.send_cq,
            recv_cq: parts.recv_cq,
            receives,
            shares_receives,
            state: Atomic::new(QpState::Reset as u32),
            send_work <- Work::new(static_lock_class!()),
            recv_work <- Work::new(static_lock_class!()),
            stream_work <- Work::new(static_lock_class!()),
            streaming: AtomicFlag::new(false),
            line: Default::default(),
            places: [Place::new(), Place::new()],
            poster,
            signals,
            probes: Probes::new(!kernel),
        });
        let qp = Arc::pin_init(qp, GFP_KERNEL_ACCOUNT)?;
        let send_job = Job::new(qp.clone(), Self::send_job, port.workers.anywhere.clone())?;
        let recv_job = Job::new(qp.clone(), Self::recv_job, port.workers.anywhere.clone())?;
        let stream_job = Job::new(qp.clone(), Self::stream_job, port.workers.here.clone())?;
        let resume_job = parts
            .membership
            .map(|_| Scheduled::resume_job(&qp))
            .transpose()?;
        place.fill(Entry::new(qp.clone(), GFP_KERNEL_ACCOUNT)?);
        qp.send_work.start(send_job);
        qp.recv_work.start(recv_job);
        qp.stream_work.start(stream_job);
        if let (Some(scheduled), Some(job)) = (&qp.scheduled, resume_job) {
            scheduled.resume.start(job);
        }
        Ok(qp)
    }
}
