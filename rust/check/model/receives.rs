// SPDX-License-Identifier: GPL-2.0

//! Receives, of a queue pair or of a shared queue, from their post until their completion is polled.

use super::{
    finding::report,
    forms,
    receive_queue::{Receive, Receives, NEIGHBOURS},
    regions::Use,
    verbs::total,
    Errno, Handle, Kind, Model, NewQp, Observer, QpState, Result, Role, Sge, Subject,
};

impl Model {
    /// A shared receive queue has been created. Its `size` is `max_wr` and `max_sge`.
    pub fn created_srq(
        &mut self,
        observer: &mut dyn Observer,
        handle: Handle,
        context: Handle,
        pd: Handle,
        size: (u32, u32),
    ) -> Result {
        self.created(observer, Kind::Srq, handle, Some(context), &[Some(pd)])?;
        self.receives
            .insert(handle, Receives::new(context, Some(pd), size))
    }

    /// That queue is of XRC, and its receives complete on `cq` whichever queue pair takes them.
    pub fn made_xrc(&mut self, handle: Handle, cq: Handle) -> Result {
        let (Some(receives), Some(its_cq)) = (self.receives.get_mut(handle), self.cqs.get_mut(cq))
        else {
            self.receives.remove(handle);
            return Ok(());
        };
        (receives.cq, receives.has_users, its_cq.started) = (Some(cq), true, true);
        its_cq.xrc_queues.push(handle)?;
        self.depends(handle, cq);
        Ok(())
    }

    /// A `new` queue pair takes its receives from the shared queue `handle`.
    pub(super) fn share(&mut self, observer: &mut dyn Observer, handle: Handle, new: &NewQp) {
        let Some(receives) = self.receives.get_mut(handle) else {
            return;
        };
        let count = receives.queue.len();
        if !core::mem::replace(&mut receives.has_users, true) {
            receives.cq = new.recv_cq;
            (0..count).for_each(|_| self.owe(observer, new.recv_cq));
        } else if receives.cq != new.recv_cq {
            let cq = receives.cq.take();
            (0..count).for_each(|_| self.repay(cq));
        }
    }

    /// Whether a message for the queue pair would find a receive.
    pub(super) fn has_receives(&self, handle: Handle) -> bool {
        let queue = self
            .qps
            .get(handle)
            .and_then(|qp| qp.new.srq)
            .unwrap_or(handle);
        self.receives
            .get(queue)
            .is_some_and(|receives| !receives.is_empty())
    }

    pub(super) fn drop_receives(&mut self, handle: Handle) {
        while self.take_receive(handle, 0).is_some() {}
        let cq = self
            .receives
            .remove(handle)
            .and_then(|receives| receives.cq);
        if let Some(cq) = cq.and_then(|cq| self.cqs.get_mut(cq)) {
            cq.xrc_queues.retain(|queue| *queue != handle);
        }
    }

    /// A shared receive queue has a new size.
    pub fn resized_srq(&mut self, handle: Handle, max_wr: u32) {
        if let Some(receives) = self.receives.get_mut(handle) {
            receives.max_wr = max_wr;
        }
    }

    /// A child keeps no count of a queue pair's receives from before the fork, but it can still
    /// tell whether the SGEs of its own are good.
    fn judge_untracked(&self, observer: &mut dyn Observer, handle: Handle, id: u64, sges: &[Sge]) {
        let Some(qp) = self.qps.get(handle) else {
            return;
        };
        if !qp.is_working() {
            return;
        }
        let post = Subject::of_qp(Some(qp.new.number)).request(id, None);
        let post = post.and(Role::Posted, observer.stack());
        let how = Use {
            context: qp.new.context,
            pd: qp.new.pd,
            fills: true,
        };
        for sge in sges.iter().filter(|sge| sge.length != 0) {
            self.judge_sge(observer, post, *sge, how);
        }
    }

    /// A receive is about to be posted to a queue pair or a shared queue.
    pub fn posting_receive(
        &mut self,
        observer: &mut dyn Observer,
        handle: Handle,
        id: u64,
        sges: &[Sge],
    ) -> Result {
        let Some(receives) = self.receives.get(handle) else {
            self.judge_untracked(observer, handle, id, sges);
            return Ok(());
        };
        let mut receive = Receive {
            id,
            stack: observer.stack(),
            bytes: sges.first().copied(),
            length: total(sges),
            keyless: None,
            start: None,
            end: 0,
        };
        let post = Subject::of_qp(receives.qp).request(id, receive.bytes);
        let post = post.and(Role::Posted, receive.stack);
        if self.qps.get(handle).is_none_or(|qp| qp.is_working()) {
            forms::judge_receive(observer, self.qps.get(handle), sges, post);
            let how = Use {
                context: receives.context,
                pd: receives.pd,
                fills: true,
            };
            for sge in sges.iter().filter(|sge| sge.length != 0) {
                match self.judge_sge(observer, post, *sge, how) {
                    Some((_, region)) => {
                        receive.start = region.locate(*sge);
                        receive.end = receive.start.unwrap_or(0).saturating_add(sge.length.into());
                    }
                    None => receive.keyless = Some(*sge),
                }
            }
        }
        receives.judge_overlap(observer, &receive, post);
        // A shared queue never hears of the receives that a destroyed queue pair had taken.
        if receives.queue.len() > 2 * receives.max_wr as usize {
            self.take_receive(handle, 0);
        }
        if let Some(qp) = self.qps.get_mut(handle) {
            qp.settings.judge_receiving(observer, qp.subject());
            let mut latest = qp.sends.queue.iter().rev().take(NEIGHBOURS);
            if let Some(send) =
                latest.find(|send| send.source.is_some() && send.source == receive.start)
            {
                report!(
                    observer,
                    BUFFER_IN_USE,
                    post.and(Role::Earlier, send.stack),
                    "its buffer is that of a send request whose completion has not been polled"
                );
            }
        }
        self.record_receive(observer, handle, receive, post)
    }

    fn record_receive(
        &mut self,
        observer: &mut dyn Observer,
        handle: Handle,
        receive: Receive,
        post: Subject,
    ) -> Result {
        let Some(receives) = self.receives.get_mut(handle) else {
            return Ok(());
        };
        (receives.ever_posted, receives.last_used) = (true, None);
        if let Some(called) = receives.connected_bare.take() {
            report!(
                observer,
                LATE_RECEIVE,
                post.and(Role::Called, called),
                "the queue's first receive is posted after it was connected"
            );
        }
        if let Some(start) = receive.start {
            receives.starts.insert(start, receive.stack)?;
        }
        receives.queue.push(receive)?;
        let cq = receives.cq;
        self.owe(observer, cq);
        Ok(())
    }

    /// The latest receive with this `wr_id` has not been posted after all.
    pub fn withdraw_receive(&mut self, handle: Handle, id: u64) {
        let Some(receives) = self.receives.get(handle) else {
            return;
        };
        if let Some(index) = receives.queue.iter().rposition(|receive| receive.id == id) {
            self.take_receive(handle, index);
        }
    }

    /// The provider has refused a receive, which has been withdrawn.
    pub fn refused_receive(
        &self,
        observer: &mut dyn Observer,
        handle: Handle,
        id: u64,
        sges: &[Sge],
        errno: Errno,
    ) {
        let receives = self.receives.get(handle);
        let post = Subject::of_qp(receives.and_then(|receives| receives.qp));
        let post = post
            .request(id, sges.first().copied())
            .and(Role::Posted, observer.stack());
        let qp = self.qps.get(handle);
        let in_reset =
            qp.is_some_and(|qp| !qp.iwarp && matches!(qp.state, None | Some(QpState::Reset)));
        match receives {
            Some(receives) if sges.len() > receives.max_sge as usize => report!(
                observer,
                REFUSED_CALL,
                post,
                "a receive was refused with {errno}: it has {} SGEs, and its queue takes {}",
                sges.len(),
                receives.max_sge
            ),
            Some(receives) if receives.queue.len() >= receives.max_wr as usize => report!(
                observer,
                QUEUE_FULL,
                post.and(Role::Created, self.creation(handle)),
                "a receive was refused with {errno}: {} are outstanding, and its queue takes {}",
                receives.queue.len(),
                receives.max_wr
            ),
            _ if qp.is_some_and(|qp| qp.new.srq.is_some()) => report!(
                observer,
                REFUSED_CALL,
                post,
                "a receive was refused with {errno}: the queue pair has a shared receive queue"
            ),
            _ if in_reset => report!(
                observer,
                REFUSED_CALL,
                post,
                "a receive was refused with {errno}: the queue pair is in RESET"
            ),
            _ => report!(
                observer,
                REFUSED_CALL,
                post,
                "a receive was refused with {errno}"
            ),
        }
    }

    /// Takes the receive that has completed with this `wr_id` off its queue.
    pub(super) fn use_receive(&mut self, handle: Handle, id: u64) -> Option<Receive> {
        let index = self.receives.get(handle)?.position(id)?;
        let receive = self.take_receive(handle, index)?;
        let receives = self.receives.get_mut(handle)?;
        if receives.is_empty() {
            receives.last_used = Some((receive.stack, self.ticks));
        }
        Some(receive)
    }

    pub(super) fn take_receive(&mut self, handle: Handle, index: usize) -> Option<Receive> {
        let receives = self.receives.get_mut(handle)?;
        let receive = receives.queue.remove(index)?;
        if let Some(start) = receive.start {
            receives.starts.remove(start);
        }
        let cq = receives.cq;
        self.repay(cq);
        Some(receive)
    }
}
