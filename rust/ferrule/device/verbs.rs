// SPDX-License-Identifier: GPL-2.0

//! The verbs of queues and address handles. Those of memory are in `memory`.

use super::{quota::Permit, Adapter};
use crate::{
    queue::{
        abi::{AhReply, SrqReply},
        Cq, RecvQueue,
    },
    transport::{Handle, Parts, Qp},
};
use core::net::IpAddr;
use kernel::{prelude::*, sync::Arc};
use rdma::verbs::{
    Address, AhOps, Arm, Completion, CqOps, NewQp, Pd, QpChange, QpOps, QpStatus, RecvRequest,
    SendRequest, SrqAttributes, SrqOps, Upcall, User,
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
impl AhOps for Adapter {
    type Ah = Counted<Handle>;

    fn create_ah(pd: &Pd<Self>, address: &Address, user: User<'_>) -> Result<Self::Ah> {
        let permit = pd.device().quotas.ahs.take(true)?;
        let handle = Handle::new(&pd.device().port, pd.id, address)?;
        user.reply(&AhReply {
            number: handle.number(),
            reserved: 0,
        })?;
        Ok(permit.with(handle))
    }
}

#[vtable]
impl CqOps for Adapter {
    type Cq = Counted<Arc<Cq>>;

    fn create_cq(
        &self,
        entries: u32,
        upcall: Arc<Upcall>,
        user: Option<User<'_>>,
    ) -> Result<(Self::Cq, u32)> {
        let permit = self.quotas.cqs.take(user.is_some())?;
        let (cq, entries) = Cq::new(entries, upcall, user)?;
        Ok((permit.with(cq), entries))
    }

    fn resize_cq(cq: &Self::Cq, entries: u32, user: User<'_>) -> Result<u32> {
        cq.object.resize(entries, &user)
    }

    fn poll_cq(cq: &Self::Cq, max: usize, sink: impl FnMut(Completion)) {
        cq.object.poll(max, sink);
    }

    fn arm_cq(cq: &Self::Cq, arm: Arm) -> bool {
        cq.object.arm(arm)
    }
}

#[vtable]
impl SrqOps for Adapter {
    type Srq = Counted<Arc<RecvQueue>>;

    fn create_srq(
        pd: &Pd<Self>,
        size: SrqAttributes,
        upcall: Arc<Upcall>,
        user: Option<User<'_>>,
    ) -> Result<Self::Srq> {
        if size.max_wr == 0 {
            return Err(EINVAL);
        }
        let permit = pd.device().quotas.srqs.take(user.is_some())?;
        let queue = RecvQueue::new(pd.id, size, upcall)?;
        if let Some(user) = user {
            // Only XRC has a use for the number.
            user.reply(&SrqReply {
                ring: queue.offer(&user)?,
                ..Default::default()
            })?;
        }
        Ok(permit.with(queue))
    }

    fn modify_srq(
        srq: &Self::Srq,
        max_wr: Option<u32>,
        limit: Option<u32>,
        user: Option<User<'_>>,
    ) -> Result {
        srq.object.modify(max_wr, limit, user)
    }

    fn query_srq(srq: &Self::Srq) -> SrqAttributes {
        srq.object.attributes()
    }

    fn post_srq(srq: &Self::Srq, request: RecvRequest<'_>) -> Result {
        srq.object.post(&request)
    }
}

#[vtable]
impl QpOps for Adapter {
    type Qp = Counted<OwnedQp>;

    fn create_qp(new: NewQp<'_, Self>) -> Result<(Self::Qp, u32)> {
        let adapter = new.pd.device();
        let permit = adapter.quotas.qps.take(new.user.is_some())?;
        let qp = Qp::new(Parts {
            port: &adapter.port,
            pd: new.pd.id,
            kind: new.kind,
            capacity: new.capacity,
            signal_all: new.signal_all,
            send_cq: new.send_cq.object.clone(),
            recv_cq: new.recv_cq.object.clone(),
            srq: new.srq.map(|srq| srq.object.clone()),
            handle: new.handle,
            upcall: new.upcall,
            user: new.user,
        })?;
        let number = qp.number().0;
        Ok((permit.with(OwnedQp(qp)), number))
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

    fn post_send(qp: &Self::Qp, request: SendRequest<'_>) -> Result {
        qp.object.0.post_send(&request)
    }

    fn posted(qp: &Self::Qp) {
        qp.object.0.posted();
    }

    fn post_recv(qp: &Self::Qp, request: RecvRequest<'_>) -> Result {
        qp.object.0.post_recv(&request)
    }

    fn attach_multicast(qp: &Self::Qp, group: IpAddr) -> Result {
        qp.object.0.attach(group)
    }

    fn detach_multicast(qp: &Self::Qp, group: IpAddr) -> Result {
        qp.object.0.detach(group)
    }
}
