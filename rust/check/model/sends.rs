// SPDX-License-Identifier: GPL-2.0

//! Send requests, each of which owns a slot, its bytes and the objects that it names from its post
//! until a completion of it, or of a later one, is polled.
//!
//! A request is recorded before the provider sees it, since another thread may poll its completion
//! before the post returns.

use super::{
    finding::report,
    forms,
    qps::Qp,
    regions::Use,
    send_queue::{Posted, Ticket},
    store::Few,
    Handle, Kind, Model, Observer, Opcode, Result, Role, Send, Sge, Stack, Subject, COMPARED,
};

/// Bytes of the process that a READ or an atomic may still fill.
#[derive(Clone, Copy)]
pub(super) struct Fill {
    qp: Handle,
    ticket: Ticket,
    id: u64,
    stack: Stack,
    start: u64,
    end: u64,
}

/// A program that posts a request again on its reply takes the two completions to come in order.
fn judge_reuse(observer: &mut dyn Observer, qp: &Qp, new: &Posted, post: Subject) {
    if new.opcode != Opcode::Send || !new.signaled || new.bytes.is_none() {
        return;
    }
    let mut answered =
        (qp.sends.queue.iter().take(COMPARED)).take_while(|old| old.ticket < qp.sends.after_reply);
    if let Some(old) =
        answered.find(|old| old.signaled && (old.id, old.bytes) == (new.id, new.bytes))
    {
        report!(
            observer,
            REPLY_FIRST,
            post.and(Role::Earlier, old.stack),
            "its wr_id and buffer are reused after a reply, before their completion was polled"
        );
    }
}

impl Model {
    /// A request is about to be posted. Returns `None` if its queue is full and the device might
    /// take it all the same. The caller must then refuse it with `ENOMEM`, as a card does.
    pub fn posting_send(
        &mut self,
        observer: &mut dyn Observer,
        handle: Handle,
        send: &Send<'_>,
    ) -> Result<Option<Ticket>> {
        let Some(qp) = self.qps.get(handle) else {
            return Ok(Some(Ticket(0)));
        };
        let copied = send.inline && send.opcode.carries_data();
        let judged = !copied && (send.opcode.carries_data() || send.opcode.fills());
        let sges = if judged { send.sges } else { &[] };
        let mut posted = Posted {
            ticket: Ticket(qp.sends.next),
            id: send.id,
            stack: observer.stack(),
            signaled: send.signaled || qp.new.signals_all,
            opcode: send.opcode,
            bytes: sges.first().copied(),
            keyless: None,
            names: Few::default(),
            released: None,
            source: None,
            tick: self.ticks,
        };
        let post = qp
            .subject()
            .request(send.id, posted.bytes)
            .and(Role::Posted, posted.stack);
        self.judge_retry(observer, handle, send);
        let Some(qp) = self.qps.get_mut(handle) else {
            return Ok(Some(Ticket(0)));
        };
        let (outstanding, depth) = (qp.sends.queue.len(), qp.new.capacity.max_send_wr as usize);
        if qp.sends.enforced && qp.is_working() && outstanding >= depth.max(1) {
            return Ok(None);
        }
        qp.sends.next += 1;
        qp.sends.signals |= posted.signaled;
        if send.fence {
            qp.sends.fence = posted.ticket;
        }
        if qp.is_working() {
            forms::judge_send(observer, qp, send, post);
            if send.opcode == Opcode::Send && qp.retries() {
                qp.settings
                    .judge_sending(observer, qp.subject(), posted.stack);
            }
            judge_reuse(observer, qp, &posted, post);
            for sge in sges.iter().filter(|sge| sge.length != 0) {
                self.claim_bytes(observer, handle, &mut posted, *sge, post)?;
            }
            for name in send.names.into_iter().flatten() {
                posted.names.push(name)?;
            }
            if let (Opcode::Bind(_), [Some(window), Some(region)]) = (send.opcode, send.names) {
                self.depends(window, region);
            }
        }
        let ticket = posted.ticket;
        self.record_send(observer, handle, posted)?;
        Ok(Some(ticket))
    }

    /// Judges one SGE of `posted`, and notes the region and the bytes as that request's.
    fn claim_bytes(
        &mut self,
        observer: &mut dyn Observer,
        handle: Handle,
        posted: &mut Posted,
        sge: Sge,
        post: Subject,
    ) -> Result {
        let Some(qp) = self.qps.get(handle) else {
            return Ok(());
        };
        let (context, fills) = (qp.new.context, posted.opcode.fills());
        let how = Use {
            context,
            pd: qp.new.pd,
            fills,
        };
        let Some((name, region)) = self.judge_sge(observer, post, sge, how) else {
            posted.keyless = Some(sge);
            return Ok(());
        };
        posted.names.push(name)?;
        let Some(start) = region.locate(sge) else {
            return Ok(());
        };
        let end = start.saturating_add(sge.length.into());
        if fills && qp.sends.tracked {
            let Posted {
                ticket, id, stack, ..
            } = *posted;
            let fill = Fill {
                qp: handle,
                ticket,
                id,
                stack,
                start,
                end,
            };
            return self.fills.push_within(COMPARED, fill);
        }
        if posted.source.is_none() {
            posted.source = Some(start);
        }
        let receives = self.receives.get(qp.new.srq.unwrap_or(handle));
        if let Some(receive) = receives.and_then(|receives| receives.post_at(start)) {
            report!(
                observer,
                BUFFER_IN_USE,
                post.and(Role::Earlier, receive),
                "it sends the buffer of a receive whose completion has not been polled"
            );
        }
        let fenced = |fill: &Fill| fill.qp == handle && fill.ticket < qp.sends.fence;
        let mut unfenced = self.fills.iter().filter(|fill| !fenced(fill));
        if let Some(fill) = unfenced.find(|fill| fill.start < end && start < fill.end) {
            // Only a warning, because the program may have seen the data arrive.
            report!(
                observer,
                BUFFER_IN_USE,
                post.and(Role::Earlier, fill.stack),
                "it sends bytes that wr_id {:#x} fills, whose completion has not been polled",
                fill.id
            );
        }
        Ok(())
    }

    fn record_send(
        &mut self,
        observer: &mut dyn Observer,
        handle: Handle,
        posted: Posted,
    ) -> Result {
        let Some(qp) = self.qps.get_mut(handle).filter(|qp| qp.sends.tracked) else {
            return Ok(());
        };
        // No card holds so many, so the program polls by a vendor's own means.
        if qp.sends.queue.len() > 2 * qp.new.capacity.max_send_wr as usize + COMPARED {
            qp.sends.tracked = false;
            while self.take_send(handle, 0).is_some() {}
            return Ok(());
        }
        for name in posted.names.iter() {
            if let Some(object) = self.objects.get_mut(*name) {
                object.requests += 1;
            }
        }
        let (cq, signaled) = (qp.new.send_cq, posted.signaled);
        qp.sends.queue.push(posted)?;
        if signaled {
            self.owe(observer, cq);
        }
        Ok(())
    }

    /// A request that was recorded has not been posted after all.
    pub fn withdraw_send(&mut self, handle: Handle, ticket: Ticket) {
        let Some(qp) = self.qps.get(handle) else {
            return;
        };
        if let Some(index) = qp
            .sends
            .queue
            .iter()
            .rposition(|send| send.ticket == ticket)
        {
            self.take_send(handle, index);
        }
    }

    /// Takes a request off its queue, and gives back what it owned.
    pub(super) fn take_send(&mut self, handle: Handle, index: usize) -> Option<Posted> {
        let qp = self.qps.get_mut(handle)?;
        let posted = qp.sends.queue.remove(index)?;
        let cq = qp.new.send_cq;
        for name in posted.names.iter() {
            if let Some(object) = self.objects.get_mut(*name) {
                object.requests = object.requests.saturating_sub(1);
            }
        }
        if posted.opcode.fills() {
            self.fills
                .retain(|fill| (fill.qp, fill.ticket) != (handle, posted.ticket));
        }
        if posted.signaled {
            self.repay(cq);
        }
        Some(posted)
    }

    /// An object that outstanding requests name has been destroyed. That is harmless if their queue
    /// pair is about to go too, so it becomes an error only when one of them is seen to complete.
    pub(super) fn released_under_sends(
        &mut self,
        observer: &mut dyn Observer,
        name: Handle,
        kind: Kind,
        destroyed: Stack,
    ) {
        for (_, qp) in self.qps.iter_mut() {
            let (subject, mut unreported) = (qp.subject(), qp.is_working());
            for send in qp
                .sends
                .queue
                .iter_mut()
                .filter(|send| send.names.contains(&name))
            {
                send.names.retain(|other| *other != name);
                if core::mem::take(&mut unreported) {
                    send.released = Some((kind, destroyed));
                    report!(
                        observer,
                        RELEASED_EARLY,
                        send.release(subject, destroyed),
                        "its {kind} was destroyed before its completion was polled"
                    );
                }
            }
        }
    }
}

impl Posted {
    /// The request needed an object of this `kind` after the call that `destroyed` it.
    pub(super) fn report_release(
        &self,
        observer: &mut dyn Observer,
        qp: Subject,
        kind: Kind,
        destroyed: Stack,
    ) {
        report!(
            observer,
            RELEASED_IN_USE,
            self.release(qp, destroyed),
            "its {kind} was destroyed before its completion was polled"
        );
    }

    /// The subject of a finding that blames the call which `destroyed` an object of this request.
    pub(super) fn release(&self, qp: Subject, destroyed: Stack) -> Subject {
        let subject = qp.request(self.id, self.bytes);
        subject
            .and(Role::Destroyed, destroyed)
            .and(Role::Posted, self.stack)
    }
}
