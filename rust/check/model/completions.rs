// SPDX-License-Identifier: GPL-2.0

//! Completion queues: which request each completion ends, and whether a sleeper will be woken.

use super::{
    finding::report, qps::Qp, receive_queue::Receive, send_queue::Posted, store::Queue, Handle,
    Kind, Model, Observer, QpState, QpType, Result, Role, Stack, Status, Subject, PATIENCE,
};

/// The queue of a request.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Side {
    /// The send queue.
    Send,
    /// The receive queue.
    Receive,
}

/// A polled completion.
#[derive(Clone, Copy)]
pub struct Completion {
    /// Its `qp_num`.
    pub qp: u32,
    /// Its `wr_id`.
    pub id: u64,
    /// Its status.
    pub status: Status,
    /// What its opcode says, which means nothing unless it has succeeded.
    pub side: Side,
}

#[derive(Clone, Copy)]
struct Arming {
    stack: Stack,
    tick: u64,
    /// Whether the CQ may hold a completion from before, for which no event need come.
    exposed: bool,
    solicited_only: bool,
}

pub(super) struct Cq {
    pub(super) context: Handle,
    pub(super) channel: Option<Handle>,
    entries: u32,
    /// How many signalled sends and receives are outstanding that can complete only here.
    pub(super) owed: u32,
    /// Whether one of its queue pairs has reached RTR.
    pub(super) started: bool,
    pub(super) serves_shared: bool,
    /// The XRC queues whose receives complete here.
    pub(super) xrc_queues: Queue<Handle>,
    /// The destruction of a queue pair with receives for this CQ, until the next poll.
    pub(super) undrained: Option<Subject>,
    armed: Option<Arming>,
    /// Whether it is in its channel's list of exposed CQs.
    listed: bool,
    /// Where its last event was taken.
    woken: Option<Stack>,
    /// How many polls there have been.
    pub(super) polls: u64,
    /// The tick of the last poll or event.
    used: u64,
}

impl Cq {
    fn expects_work(&self) -> bool {
        self.started && (self.owed != 0 || self.serves_shared)
    }

    /// Whether the program is polling it, or sleeping until its event.
    pub(super) fn is_awaited(&self, ticks: u64) -> bool {
        self.armed.is_some() || (self.polls != 0 && ticks - self.used <= 1)
    }

    /// Whether the program waits for an event of outstanding work, and does not poll.
    pub(super) fn is_slept_on(&self, ticks: u64) -> bool {
        self.expects_work() && self.armed.is_some() && ticks - self.used > 1
    }

    pub(super) fn wake(&mut self, taken: Stack, ticks: u64) {
        (self.armed, self.woken, self.used) = (None, Some(taken), ticks);
    }

    fn judge_arming(&mut self, observer: &mut dyn Observer, sleep: Option<Stack>) {
        if let Some(arming) = self.armed.as_mut().filter(|arming| arming.exposed) {
            arming.exposed = false;
            report!(
                observer,
                LOST_WAKEUP,
                Subject::at(Role::Armed, arming.stack).and(Role::Called, sleep),
                "the program waits for an event, and has not polled the CQ empty since arming it"
            );
        }
    }
}

impl Model {
    /// A CQ has been created, all of whose completions the model will be told of.
    pub fn created_cq(
        &mut self,
        observer: &mut dyn Observer,
        handle: Handle,
        context: Handle,
        channel: Option<Handle>,
        entries: u32,
    ) -> Result {
        self.created(observer, Kind::Cq, handle, Some(context), &[channel])?;
        let cq = Cq {
            context,
            channel,
            entries,
            owed: 0,
            started: false,
            serves_shared: false,
            xrc_queues: Queue::default(),
            undrained: None,
            armed: None,
            listed: false,
            woken: None,
            polls: 0,
            used: self.ticks,
        };
        self.cqs.insert(handle, cq)
    }

    /// A CQ has a new size.
    pub fn resized_cq(&mut self, handle: Handle, entries: u32) {
        if let Some(cq) = self.cqs.get_mut(handle) {
            cq.entries = entries;
        }
    }

    /// A request that will complete on `handle` has been posted.
    pub(super) fn owe(&mut self, observer: &mut dyn Observer, handle: Option<Handle>) {
        let created = handle.and_then(|handle| self.creation(handle));
        let Some(cq) = handle.and_then(|handle| self.cqs.get_mut(handle)) else {
            return;
        };
        cq.owed = cq.owed.saturating_add(1);
        if cq.owed - 1 == cq.entries {
            report!(
                observer,
                CQ_TOO_SMALL,
                Subject::default()
                    .and(Role::Created, created)
                    .and(Role::Posted, observer.stack()),
                "{} requests are outstanding on a CQ of {} entries",
                cq.owed,
                cq.entries
            );
        }
    }

    pub(super) fn repay(&mut self, handle: Option<Handle>) {
        if let Some(cq) = handle.and_then(|handle| self.cqs.get_mut(handle)) {
            cq.owed = cq.owed.saturating_sub(1);
        }
    }

    /// `ibv_req_notify_cq` is about to be called.
    pub fn arming(&mut self, observer: &mut dyn Observer, handle: Handle, solicited_only: bool) {
        if let Some(cq) = self.cqs.get_mut(handle).filter(|cq| cq.channel.is_some()) {
            // Arming it again opens no gap.
            let exposed = cq.armed.map_or(cq.expects_work(), |arming| arming.exposed);
            let (stack, tick) = (observer.stack(), self.ticks);
            cq.armed = Some(Arming {
                stack,
                tick,
                exposed,
                // The wider of two requests holds.
                solicited_only: solicited_only
                    && cq.armed.is_none_or(|arming| arming.solicited_only),
            });
            if let (Some(channel), true, false) = (cq.channel, exposed, cq.listed) {
                // Without memory for the list, the ticks still find a sleeper.
                let lists = &mut self.events.exposed;
                if lists.get(channel).is_none() {
                    _ = lists.insert(channel, Default::default());
                }
                let list = lists.get_mut(channel);
                cq.listed = list.is_some_and(|list| list.push(handle).is_ok());
            }
        }
    }

    /// Whether it matters to [`Model::awaiting_event`] if a read of `channel` blocks.
    pub fn may_lose_wakeup(&self, channel: Handle) -> bool {
        let list = self.events.exposed.get(channel);
        let mut armings =
            (list.iter().flat_map(|list| list.iter())).filter_map(|cq| self.cqs.get(*cq)?.armed);
        armings.any(|arming| arming.exposed)
    }

    /// `ibv_get_cq_event` is about to be called, and will sleep if `blocks`.
    pub fn awaiting_event(
        &mut self,
        observer: &mut dyn Observer,
        channel: Handle,
        blocks: bool,
    ) -> Result {
        let called = observer.stack();
        let mut list = self.events.exposed.get_mut(channel);
        while let Some(handle) = list.as_mut().and_then(|list| list.remove(0)) {
            if let Some(cq) = self.cqs.get_mut(handle) {
                cq.listed = false;
                if blocks && cq.channel == Some(channel) {
                    cq.judge_arming(observer, Some(called));
                }
            }
        }
        self.sleeping(observer, channel)?;
        self.events.readers.insert(channel, called)
    }

    /// Reports the CQs that have work, and that the program has just neglected for long.
    pub(super) fn find_sleepers(&mut self, observer: &mut dyn Observer) {
        for (handle, cq) in self.cqs.iter_mut().filter(|(_, cq)| cq.expects_work()) {
            if let Some(arming) = cq.armed {
                let idle = self.ticks - arming.tick.max(cq.used);
                if idle == PATIENCE && arming.solicited_only && !arming.exposed {
                    report!(
                        observer,
                        LOST_WAKEUP,
                        Subject::at(Role::Armed, arming.stack),
                        "the program waits for solicited events only, which a send that succeeds, \
                         or a message without IBV_SEND_SOLICITED, does not raise"
                    );
                }
                if idle >= PATIENCE {
                    cq.judge_arming(observer, None);
                }
                continue;
            }
            let reader = cq
                .channel
                .and_then(|channel| self.events.readers.get(channel));
            let created = self.objects.get(handle).map(|object| object.created);
            let subject = match (cq.woken, reader) {
                (Some(taken), _) => Subject::at(Role::Taken, taken),
                (None, Some(called)) => Subject::at(Role::Called, *called),
                // The program may be waiting for the channel's file.
                (None, None) if cq.channel.is_some() && cq.polls == 0 => Subject::default(),
                (None, None) => continue,
            };
            if self.ticks - cq.used == PATIENCE {
                report!(
                    observer,
                    LOST_WAKEUP,
                    subject.and(Role::Created, created),
                    "a CQ with outstanding requests is neither armed nor polled"
                );
            }
        }
    }

    /// A poll has returned, and has found the CQ's end if `emptied`.
    pub fn polled(&mut self, observer: &mut dyn Observer, handle: Handle, emptied: bool) {
        if let Some(cq) = self.cqs.get_mut(handle) {
            if let Some(subject) = cq.undrained.take() {
                report!(
                    observer,
                    NOT_DRAINED,
                    subject.and(Role::Polled, observer.stack()),
                    "the queue pair was destroyed with receives outstanding, and their CQ is still in use"
                );
            }
            (cq.polls, cq.used) = (cq.polls + 1, self.ticks);
            if let Some(arming) = &mut cq.armed {
                arming.exposed &= !emptied;
            }
        }
    }

    /// A poll of `cq` has returned `completion`. Says which queue it is of, if that is known.
    pub fn completed(
        &mut self,
        observer: &mut dyn Observer,
        cq: Handle,
        completion: Completion,
    ) -> Option<Side> {
        let context = self.cqs.get(cq)?.context;
        let handle = self.qp_numbers.get((context, completion.qp)).copied();
        let side = handle.and_then(|qp| self.complete_on_qp(observer, cq, qp, completion));
        let side = side.or_else(|| self.complete_on_xrc(observer, cq, completion));
        if side.is_none() {
            self.judge_stray(observer, context, handle, completion);
        }
        side
    }

    /// No outstanding request has `completion`.
    fn judge_stray(
        &self,
        observer: &mut dyn Observer,
        context: Handle,
        qp: Option<Handle>,
        completion: Completion,
    ) {
        let (end, fate) = match qp {
            Some(qp) => (self.qps.get(qp).and_then(|qp| qp.emptied), "reset"),
            None => {
                let mut latest_first = self.former_qps.iter().rev();
                let former = latest_first.find(|(key, _)| *key == (context, completion.qp));
                (former.map(|(_, destroyed)| *destroyed), "destroyed")
            }
        };
        if end.is_some() {
            let subject = Subject::of_qp(Some(completion.qp)).request(completion.id, None);
            report!(
                observer,
                STALE_COMPLETION,
                subject
                    .and(Role::Destroyed, end)
                    .and(Role::Polled, observer.stack()),
                "a completion was polled after its queue pair had been {fate}"
            );
        }
    }

    fn complete_on_xrc(
        &mut self,
        observer: &mut dyn Observer,
        cq: Handle,
        completion: Completion,
    ) -> Option<Side> {
        if completion.status == Status::SUCCESS && completion.side == Side::Send {
            return None;
        }
        let (context, queues) = self
            .cqs
            .get(cq)
            .map(|cq| (cq.context, cq.xrc_queues.len()))?;
        let receive = (0..queues).find_map(|index| {
            let queue = *self.cqs.get(cq)?.xrc_queues.get(index)?;
            self.use_receive(queue, completion.id)
        })?;
        self.judge_receive(observer, context, false, receive, completion);
        Some(Side::Receive)
    }

    fn complete_on_qp(
        &mut self,
        observer: &mut dyn Observer,
        cq: Handle,
        handle: Handle,
        completion: Completion,
    ) -> Option<Side> {
        let qp = self.qps.get(handle)?;
        let (context, datagram) = (qp.new.context, qp.new.service == QpType::Ud);
        let queue = qp.new.srq.unwrap_or(handle);
        let failed = completion.status != Status::SUCCESS;
        let may_be = |side, its_cq| its_cq == Some(cq) && (failed || completion.side == side);
        // A flushed completion does not say which queue it is of. An unsignalled send may have ended
        // long ago without one, so a receive with the same `wr_id` has the better claim.
        let fits_receive = completion.status == Status::FLUSHED
            && qp.new.recv_cq == Some(cq)
            && (self.receives.get(queue)).is_some_and(|all| all.position(completion.id).is_some());
        let may_be_unsignaled = failed && !fits_receive;
        // Threads may report completions out of order, so the request need not be the first.
        let send = if may_be(Side::Send, qp.new.send_cq) {
            let mut sends = qp.sends.queue.iter();
            sends.position(|send| send.id == completion.id && (send.signaled || may_be_unsignaled))
        } else {
            None
        };
        let side = if let Some(index) = send {
            self.complete_sends(observer, handle, index, completion.status);
            Side::Send
        } else if may_be(Side::Receive, qp.new.recv_cq) {
            let receive = self.use_receive(queue, completion.id)?;
            self.judge_receive(observer, context, datagram, receive, completion);
            self.qps.get_mut(handle)?.sends.note_reply();
            Side::Receive
        } else {
            return None;
        };
        // UC and UD survive a failed receive, and can be brought back after a failed send.
        let qp = self.qps.get_mut(handle)?;
        if failed && (side == Side::Send || qp.new.service == QpType::Rc) {
            qp.state = Some(QpState::Error);
        }
        Some(side)
    }

    /// The request at `last` has completed, and with it all before it.
    fn complete_sends(
        &mut self,
        observer: &mut dyn Observer,
        handle: Handle,
        last: usize,
        status: Status,
    ) {
        for index in 0..=last {
            let (Some(send), Some(qp)) = (self.take_send(handle, 0), self.qps.get(handle)) else {
                return;
            };
            if let Some((kind, destroyed)) = send.released {
                if status != Status::FLUSHED && qp.is_working() {
                    send.report_release(observer, qp.subject(), kind, destroyed);
                    continue;
                }
            }
            if index < last || status == Status::SUCCESS {
                continue;
            }
            let post = qp
                .subject()
                .request(send.id, send.bytes)
                .and(Role::Posted, send.stack);
            match send.keyless {
                Some(sge) if status == Status::PROTECTION => {
                    self.judge_key(observer, post, qp.new.context, sge);
                }
                _ => report_failed_send(observer, qp, &send, post, status),
            }
        }
    }

    fn judge_receive(
        &self,
        observer: &mut dyn Observer,
        context: Handle,
        datagram: bool,
        receive: Receive,
        Completion { qp, status, .. }: Completion,
    ) {
        let request = Subject::of_qp(Some(qp)).request(receive.id, receive.bytes);
        if status == Status::SUCCESS {
            return;
        }
        let post = request.and(Role::Posted, receive.stack);
        if status == Status::PROTECTION {
            if let Some(sge) = receive.keyless {
                return self.judge_key(observer, post, context, sge);
            }
            if let Some(subject) = self.released_under_receive(context, qp, receive) {
                return report!(
                    observer,
                    RELEASED_IN_USE,
                    subject,
                    "a message came for a receive whose region had been deregistered"
                );
            }
        }
        if status != Status::LENGTH {
            return report_failure(observer, post, "receive", status);
        }
        let grh = if datagram {
            ", of which the GRH takes 40"
        } else {
            ""
        };
        report!(
            observer,
            FAILED_COMPLETION,
            post.and(Role::Polled, observer.stack()),
            "a receive failed with {status} for its {} bytes{grh}",
            receive.length
        );
    }

    /// If the region of `receive` has been deregistered, the subject that blames that call.
    pub(super) fn released_under_receive(
        &self,
        context: Handle,
        qp: u32,
        receive: Receive,
    ) -> Option<Subject> {
        let key = receive.bytes?.key;
        if self.regions.find(context, key).is_some() {
            return None;
        }
        let former = self.regions.former(context, key)?;
        let subject = Subject::of_qp(Some(qp)).request(receive.id, receive.bytes);
        let subject = subject.and(Role::Destroyed, former.destroyed);
        Some(
            subject
                .and(Role::Posted, receive.stack)
                .and(Role::Registered, former.registered),
        )
    }
}

fn report_failed_send(
    observer: &mut dyn Observer,
    qp: &Qp,
    send: &Posted,
    post: Subject,
    status: Status,
) {
    let configured = match status {
        Status::NO_RECEIVE => qp.settings.requester(),
        _ => qp.settings.responder(),
    };
    // Programs forget that a request which fails has a completion, signalled or not.
    let request = if send.signaled {
        "send"
    } else {
        "send that was not signalled"
    };
    report_failure(
        observer,
        post.and(Role::Configured, configured),
        request,
        status,
    );
}

fn report_failure(observer: &mut dyn Observer, post: Subject, request: &str, status: Status) {
    let polled = observer.stack();
    if status == Status::FLUSHED {
        // A flush is no fault of its request. What can go wrong is how the poller handles it.
        let mut subject = Subject::at(Role::Polled, polled);
        (subject.qp, subject.id) = (post.qp, post.id);
        let subject = subject.and(Role::Posted, post.stacks().next().map(|(_, stack)| stack));
        report!(
            observer,
            FLUSHED,
            subject,
            "a {request} was flushed, and its opcode is undefined"
        );
    } else {
        let subject = post.and(Role::Polled, polled);
        report!(
            observer,
            FAILED_COMPLETION,
            subject,
            "a {request} failed with {status}"
        );
    }
}
