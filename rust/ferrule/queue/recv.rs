// SPDX-License-Identifier: GPL-2.0

//! Receive queues, a queue pair's own or shared.

use super::{
    abi::{MapInfo, RecvWqe, SrqResize},
    request::total_len,
    ring::{Consumer, Producer, Ring},
    BadWqe, Receive,
};
use crate::{
    ids::PdId,
    limits::{MAX_SGE, MAX_WR},
};
use kernel::{prelude::*, sync::Arc, uaccess::UserSlice};
use rdma::{
    base::sync::{Bh, SpinLockBh, SpinLockIrq},
    new_spinlock_bh, new_spinlock_irq,
    verbs::{Event, RecvRequest, Sge, SrqAttributes, Upcall, User},
};

struct Taker {
    ring: Consumer,
    /// Raise an event when fewer requests than this are left.
    limit: u32,
}

#[pin_data]
pub(crate) struct RecvQueue {
    #[pin]
    taker: SpinLockBh<Taker>,
    /// For kernel users, who may post with interrupts off. Nests inside `taker`.
    #[pin]
    poster: SpinLockIrq<Producer>,
    /// The domain that the requests' keys must belong to.
    pub(crate) pd: PdId,
    max_sges: u32,
    upcall: Arc<Upcall>,
}

fn new_ring(entries: u32, max_sges: u32) -> Result<Ring> {
    if entries > MAX_WR || max_sges > MAX_SGE {
        return Err(EINVAL);
    }
    let sges = max_sges as usize * size_of::<Sge>();
    Ring::new(entries, size_of::<RecvWqe>() + sges)
}

impl RecvQueue {
    pub(crate) fn new(pd: PdId, size: SrqAttributes, upcall: Arc<Upcall>) -> Result<Arc<Self>> {
        let ring = new_ring(size.max_wr, size.max_sge)?;
        let queue = pin_init!(Self {
            poster <- new_spinlock_irq!(Producer::new(ring.clone(), 0)),
            // A limit is armed by modifying the queue only (IBA 11.2.3.1).
            taker <- new_spinlock_bh!(Taker { ring: Consumer::new(ring), limit: 0 }),
            pd,
            max_sges: size.max_sge,
            upcall,
        });
        Arc::pin_init(queue, GFP_KERNEL_ACCOUNT)
    }

    pub(crate) fn offer(&self, user: &User<'_>) -> Result<MapInfo> {
        let ring = self.taker.with(|taker| taker.ring.ring().clone());
        ring.offer(user, 1)
    }

    pub(crate) fn attributes(&self) -> SrqAttributes {
        self.taker.with(|taker| SrqAttributes {
            max_wr: taker.ring.ring().capacity(),
            max_sge: self.max_sges,
            limit: taker.limit,
        })
    }

    /// Resizes the queue, arms its limit, or both.
    pub(crate) fn modify(
        &self,
        entries: Option<u32>,
        limit: Option<u32>,
        user: Option<User<'_>>,
    ) -> Result {
        let mut ring = match entries {
            Some(0) => return Err(EINVAL),
            Some(entries) => Some(new_ring(entries, self.max_sges)?),
            None => None,
        };
        if let (Some(ring), Some(user)) = (&ring, user) {
            let to = UserPtr::from_addr(user.request::<SrqResize>()?.reply_to.try_into()?);
            let reply = ring.offer(&user, 1)?;
            let mut writer = UserSlice::new(to, size_of::<MapInfo>()).writer();
            writer.write_slice(reply.as_bytes())?;
        }
        self.taker.with(|taker| {
            let limit = limit.unwrap_or(taker.limit);
            if limit > ring.as_ref().unwrap_or(taker.ring.ring()).capacity() {
                return Err(EINVAL);
            }
            if let Some(ring) = &mut ring {
                let mut poster = self.poster.lock();
                let count = taker.ring.move_to(ring)?;
                *poster = Producer::new(taker.ring.ring().clone(), count);
            }
            taker.limit = limit;
            Ok(())
        })
    }

    /// Adds a kernel user's request.
    pub(crate) fn post(&self, request: &RecvRequest<'_>) -> Result {
        let mut wqe = RecvWqe::default();
        (wqe.id, wqe.lengths.sges) = (request.id, request.sges.len().try_into()?);
        if wqe.lengths.sges > self.max_sges {
            return Err(EINVAL);
        }
        self.poster.lock().push(|entry| {
            let rest = entry.skip(entry.write(wqe.as_bytes()));
            rest.write(request.sges.as_bytes());
        })
    }

    /// Moves the oldest request into `receive`, if there is one.
    #[inline]
    pub(crate) fn take(&self, bh: &Bh, max_sge_len: u32, receive: &mut Receive) -> Option<()> {
        let mut taker = self.taker.lock(bh);
        let entry = taker.ring.peek(0)?;
        let mut wqe = RecvWqe::default();
        let rest = entry.skip(entry.read(wqe.as_mut_bytes()));
        let sges = receive.sges.get_mut(..wqe.lengths.sges as usize);
        (receive.count, receive.room) = match sges.filter(|_| wqe.lengths.sges <= self.max_sges) {
            Some(sges) => {
                rest.read(sges.as_mut_bytes());
                (sges.len(), total_len(sges, max_sge_len))
            }
            None => (0, Err(BadWqe::TooManySges)),
        };
        receive.id = wqe.id;
        taker.ring.release(1);
        if taker.limit != 0 && taker.ring.len() < taker.limit {
            taker.limit = 0;
            self.upcall.raise(Event::SrqLimit);
        }
        Some(())
    }

    /// Forgets every request.
    pub(crate) fn clear(&self, bh: &Bh) {
        let ring = &mut self.taker.lock(bh).ring;
        ring.release(ring.len());
    }
}
