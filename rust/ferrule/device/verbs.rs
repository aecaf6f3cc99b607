// SPDX-License-Identifier: GPL-2.0

//! The verbs of contexts, queues and address handles. Those of memory are in `memory`.

use super::{quota::Permit, Adapter};
use crate::{
    card::QpLimits,
    counters::Counters,
    limits::{MAX_CQE, MAX_SGE, MAX_WR},
    queue::{Abi, Cq, RecvQueue, Reply, User},
    transport::{Parts, Qp, UserAh},
};
use core::net::IpAddr;
use kernel::{prelude::*, sync::Arc};
use rdma::base::unsupported;
use rdma::verbs::{
    Address, AhOps, Arm, Completion, ContextOps, CqOps, Details, NewQp, Pd, QpChange, QpKind,
    QpOps, QpStatus, RecvChain, SendChain, SrqAttributes, SrqChange, SrqOps, Udata, Upcall,
};

/// An object and its share of the link's quota.
pub(crate) struct Counted<T> {
    object: T,
    _permit: Permit,
}

impl Permit {
    fn with<T>(self, object: T) -> Counted<T> {
        Counted {
            object,
            _permit: self,
        }
    }
}

/// The consumer's hold on a queue pair, which destroys it when dropped.
pub(crate) struct OwnedQp(Arc<Qp>);

impl Drop for OwnedQp {
    fn drop(&mut self) {
        self.0.destroy();
    }
}

#[vtable]
impl ContextOps for Adapter {
    type Context = Abi;

    /// The rxe provider sends nothing to tell itself by, and is the only one.
    fn create_context(&self, _: Udata<'_>) -> Result<Abi> {
        Ok(Abi::Rxe)
    }
}

/// An address handle.
pub(crate) struct Ah {
    address: Address,
    /// A process's requests name its handle by a number. A kernel user's point to it.
    _number: Option<Counted<UserAh>>,
}

impl AsRef<Address> for Ah {
    fn as_ref(&self) -> &Address {
        &self.address
    }
}

#[vtable]
impl AhOps for Adapter {
    type Ah = Ah;

    fn create_ah(pd: &Pd<Self>, address: &Address, user: Option<User<'_>>) -> Result<Ah> {
        let number = user.map(|user| -> Result<_> {
            let permit = pd.device().quotas.ahs.take(true)?;
            let entry = UserAh::new(&pd.device().port, pd.id, address)?;
            Reply::Ah(entry.number()).send(&user)?;
            Ok(permit.with(entry))
        });
        Ok(Ah {
            address: *address,
            _number: number.transpose()?,
        })
    }

    fn query_ah(ah: &Ah) -> Address {
        ah.address
    }
}

/// A completion queue, and the limit that it was made under.
pub(crate) struct LimitedCq {
    queue: Arc<Cq>,
    max_entries: u32,
}

#[vtable]
impl CqOps for Adapter {
    type Cq = Counted<LimitedCq>;

    fn create_cq(
        &self,
        entries: u32,
        upcall: Arc<Upcall>,
        user: Option<User<'_>>,
    ) -> Result<Self::Cq> {
        let permit = self.quotas.cqs.take(user.is_some())?;
        let max_entries = match user {
            Some(_) => self.settings.card_max_cqe(),
            None => MAX_CQE,
        };
        if entries > max_entries {
            return Err(EINVAL);
        }
        let queue = Cq::new(entries, upcall, user)?;
        Ok(permit.with(LimitedCq { queue, max_entries }))
    }

    fn cq_capacity(cq: &Self::Cq) -> u32 {
        cq.object.queue.capacity().min(cq.object.max_entries)
    }

    fn resize_cq(cq: &Self::Cq, entries: u32, user: User<'_>) -> Result {
        if entries > cq.object.max_entries {
            return Err(EINVAL);
        }
        cq.object.queue.resize(entries, &user)
    }

    fn poll_cq(cq: &Self::Cq, max: usize, sink: impl FnMut(Completion)) {
        cq.object.queue.poll(max, sink);
    }

    fn arm_cq(cq: &Self::Cq, arm: Arm) -> bool {
        cq.object.queue.arm(arm)
    }
}

/// A shared receive queue, and the limits that it was made under.
pub(crate) struct LimitedSrq {
    queue: Arc<RecvQueue>,
    max_wr: u32,
    resizable: bool,
}

#[vtable]
impl SrqOps for Adapter {
    type Srq = Counted<LimitedSrq>;

    fn create_srq(
        pd: &Pd<Self>,
        size: SrqAttributes,
        upcall: Arc<Upcall>,
        user: Option<User<'_>>,
    ) -> Result<Self::Srq> {
        let permit = pd.device().quotas.srqs.take(user.is_some())?;
        let card = &pd.device().settings;
        let (max_wr, max_sge, resizable) = match user {
            Some(_) => (
                card.card_max_srq_wr(),
                card.card_max_srq_sge(),
                card.card_srq_resize(),
            ),
            None => (MAX_WR, MAX_SGE, true),
        };
        if !(1..=max_wr).contains(&size.max_wr) || size.max_sge > max_sge {
            return Err(EINVAL);
        }
        let abi = user.as_ref().map(|user| *user.context());
        let queue = RecvQueue::new(pd.id, size, upcall, abi)?;
        if let Some(user) = user {
            Reply::Srq(queue.offer(&user)?).send(&user)?;
        }
        Ok(permit.with(LimitedSrq {
            queue,
            max_wr,
            resizable,
        }))
    }

    fn modify_srq(srq: &Self::Srq, change: SrqChange, user: Option<User<'_>>) -> Result {
        let srq = &srq.object;
        let too_large = change.max_wr.max(change.limit) > Some(srq.max_wr);
        if too_large || (change.max_wr.is_some() && !srq.resizable) {
            return Err(EINVAL);
        }
        srq.queue.modify(change, user)
    }

    fn query_srq(srq: &Self::Srq) -> SrqAttributes {
        let mut actual = srq.object.queue.attributes();
        actual.max_wr = actual.max_wr.min(srq.object.max_wr);
        actual
    }

    fn post_srq(srq: &Self::Srq, chain: RecvChain<'_>) -> Result {
        srq.object.queue.post(chain)
    }
}

#[vtable]
impl QpOps for Adapter {
    type Qp = Counted<OwnedQp>;
    type CounterSet = Arc<Counters>;

    fn create_qp(new: NewQp<'_, Self>) -> Result<Self::Qp> {
        let adapter = new.pd.device();
        let limits = match new.user {
            Some(_) if new.kind == QpKind::Uc && !adapter.settings.card_uc() => {
                return Err(unsupported());
            }
            Some(_) => QpLimits::of_card(&adapter.settings, new.kind),
            None => QpLimits::OWN,
        };
        let permit = adapter.quotas.qps.take(new.user.is_some())?;
        let qp = Qp::new(Parts {
            port: &adapter.port,
            pd: new.pd.id,
            kind: new.kind,
            capacity: new.capacity,
            limits,
            signal_all: new.signal_all,
            send_cq: new.send_cq.object.queue.clone(),
            recv_cq: new.recv_cq.object.queue.clone(),
            srq: new.srq.map(|srq| srq.object.queue.clone()),
            handle: new.handle,
            upcall: new.upcall,
            user: new.user,
        })?;
        Ok(permit.with(OwnedQp(qp)))
    }

    fn qp_number(qp: &Self::Qp) -> u32 {
        qp.object.0.number().0
    }

    fn modify_qp(qp: &Self::Qp, change: &QpChange<'_>) -> Result {
        qp.object.0.modify(change)
    }

    fn query_qp(qp: &Self::Qp) -> QpStatus {
        qp.object.0.query()
    }

    fn doorbell(qp: &Self::Qp) -> Result {
        qp.object.0.doorbell()
    }

    fn post_send(qp: &Self::Qp, chain: SendChain<'_, Ah>) -> Result {
        qp.object.0.post_send(chain)
    }

    fn post_recv(qp: &Self::Qp, chain: RecvChain<'_>) -> Result {
        qp.object.0.post_recv(chain)
    }

    fn attach_multicast(qp: &Self::Qp, group: IpAddr) -> Result {
        qp.object.0.attach(group)
    }

    fn detach_multicast(qp: &Self::Qp, group: IpAddr) -> Result {
        qp.object.0.detach(group)
    }

    fn describe_qp(qp: &Self::Qp, details: &mut Details<'_>) -> Result {
        qp.object.0.details(details)
    }

    fn create_counters(&self) -> Result<Arc<Counters>> {
        Ok(Arc::new(Counters::new()?, GFP_KERNEL_ACCOUNT)?)
    }

    fn bind_counters(qp: &Self::Qp, set: Option<&Arc<Counters>>) -> Result {
        qp.object.0.bind_counters(set)
    }

    fn read_counter(set: &Arc<Counters>, index: usize) -> u64 {
        set.read(index)
    }
}
