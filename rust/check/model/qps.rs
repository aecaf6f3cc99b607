// SPDX-License-Identifier: GPL-2.0

//! Queue pairs: their states, and what is lost when they stop.

use super::{
    finding::report, receive_queue::Receives, send_queue::Sends, settings::Settings, Change,
    Handle, Kind, Model, NewQp, Observer, QpState, QpType, Result, Role, Stack, Subject, PATIENCE,
};

/// How many destroyed queue pairs are remembered.
const REMEMBERED: usize = 256;

pub(super) struct Qp {
    pub(super) new: NewQp,
    /// None until a change is seen, and on iWARP until it fails.
    pub(super) state: Option<QpState>,
    pub(super) iwarp: bool,
    pub(super) settings: Settings,
    pub(super) sends: Sends,
    /// Whether it may have taken a receive from its shared queue that has not completed.
    pub(super) holds_shared: bool,
    /// The latest move to RESET that found requests outstanding.
    pub(super) emptied: Option<Stack>,
    /// Until its next move, the CQ that may hold their completions, and how often it had been polled.
    unswept: Option<(Handle, u64)>,
}

impl Qp {
    pub(super) fn subject(&self) -> Subject {
        Subject::of_qp(Some(self.new.number))
    }

    /// Whether the device looks at its requests, and does not just flush them.
    pub(super) fn is_working(&self) -> bool {
        self.state != Some(QpState::Error)
    }

    /// Whether its retry counts mean anything.
    pub(super) fn retries(&self) -> bool {
        self.new.service == QpType::Rc && !self.iwarp
    }
}

impl Model {
    /// A queue pair has been created.
    pub fn created_qp(
        &mut self,
        observer: &mut dyn Observer,
        handle: Handle,
        new: NewQp,
    ) -> Result {
        let needs = [new.pd, new.send_cq, new.recv_cq, new.srq];
        self.created(observer, Kind::Qp, handle, Some(new.context), &needs)?;
        let limits = self.limits.get(new.context).copied().unwrap_or_default();
        let sees = |cq: Option<Handle>| cq.is_some_and(|cq| self.cqs.get(cq).is_some());
        let qp = Qp {
            new,
            state: None,
            iwarp: limits.iwarp,
            settings: Settings::default(),
            sends: Sends::new(sees(new.send_cq), limits.software),
            holds_shared: false,
            emptied: None,
            unswept: None,
        };
        match new.srq {
            Some(srq) => self.share(observer, srq, &new),
            None if sees(new.recv_cq) => self.receives.insert(handle, Receives::of_qp(&new))?,
            None => {}
        }
        self.qp_numbers.insert((new.context, new.number), handle)?;
        self.qps.insert(handle, qp)
    }

    /// `ibv_modify_qp` is about to be called.
    pub fn modifying(&self, observer: &mut dyn Observer, handle: Handle, change: &Change) {
        let Some(qp) = self.qps.get(handle).filter(|qp| !qp.iwarp) else {
            return;
        };
        let subject = qp.subject().and(Role::Called, observer.stack());
        change.judge(observer, subject, qp.settings.port);
    }

    /// `ibv_modify_qp` has succeeded.
    pub fn modified(&mut self, observer: &mut dyn Observer, handle: Handle, change: &Change) {
        match change.state {
            Some(QpState::Reset) => self.resetting(observer, handle),
            Some(QpState::Error) => self.stopping(observer, handle),
            Some(QpState::Init) => self.judge_reuse(observer, handle),
            _ => {}
        }
        let Some(qp) = self.qps.get_mut(handle) else {
            return;
        };
        if !qp.iwarp {
            qp.settings.apply(change, observer.stack());
            qp.state = change.state.or(qp.state);
        }
        match change.state {
            Some(QpState::Rtr) => self.start(handle),
            Some(QpState::Reset) => self.empty_queues(handle),
            _ => {}
        }
    }

    /// The queue pair has been moved to RESET, which drops its outstanding requests.
    fn resetting(&mut self, observer: &mut dyn Observer, handle: Handle) {
        let has_receives = self.receives.get(handle).is_some_and(|all| !all.is_empty());
        let Some(qp) = self.qps.get_mut(handle) else {
            return;
        };
        if has_receives || !qp.sends.queue.is_empty() {
            qp.emptied = Some(observer.stack());
            // Receives that have neither been used nor flushed leave nothing in their CQ.
            let cq = if qp.sends.queue.iter().any(|send| send.signaled) {
                qp.new.send_cq
            } else if has_receives && !qp.is_working() {
                qp.new.recv_cq
            } else {
                None
            };
            qp.unswept = cq.and_then(|cq| Some((cq, self.cqs.get(cq)?.polls)));
        }
        self.stopping(observer, handle);
    }

    /// The queue pair has been moved to INIT, perhaps for another connection.
    fn judge_reuse(&mut self, observer: &mut dyn Observer, handle: Handle) {
        let Some(qp) = self.qps.get_mut(handle) else {
            return;
        };
        let Some((cq, polls)) = qp.unswept.take() else {
            return;
        };
        if self.cqs.get(cq).is_some_and(|cq| cq.polls == polls) {
            report!(
                observer,
                STALE_COMPLETION,
                qp.subject()
                    .and(Role::Destroyed, qp.emptied)
                    .and(Role::Called, observer.stack()),
                "the queue pair was reset with requests outstanding, and is used again before \
                 their CQ has been polled"
            );
        }
    }

    /// `rdma_connect` or `rdma_accept` is about to be called for the queue pair.
    pub fn connecting(&mut self, observer: &mut dyn Observer, handle: Handle) {
        let Some(qp) = self.qps.get(handle) else {
            return;
        };
        if let Some(receives) = self.receives.get_mut(qp.new.srq.unwrap_or(handle)) {
            receives.connecting(observer);
        }
        if qp.iwarp {
            self.start(handle);
        }
    }

    /// The program stops the queue pair, by a change of state or `rdma_disconnect`.
    pub fn stopping(&mut self, observer: &mut dyn Observer, handle: Handle) {
        let Some(qp) = self.qps.get_mut(handle).filter(|qp| qp.is_working()) else {
            return;
        };
        qp.state = Some(QpState::Error);
        if let Some(last) = qp.sends.queue.back() {
            let subject = qp.subject().request(last.id, last.bytes);
            report!(
                observer,
                WORK_LOST,
                subject
                    .and(Role::Called, observer.stack())
                    .and(Role::Posted, last.stack),
                "the queue pair was stopped while send requests had no polled completion: {}",
                qp.sends.queue.len()
            );
        }
    }

    /// The queue pair's requests can complete from now on.
    fn start(&mut self, handle: Handle) {
        let Some(qp) = self.qps.get_mut(handle) else {
            return;
        };
        qp.holds_shared = qp.new.srq.is_some();
        for cq in [qp.new.send_cq, qp.new.recv_cq].into_iter().flatten() {
            if let Some(cq) = self.cqs.get_mut(cq) {
                cq.started = true;
                cq.serves_shared |= qp.holds_shared;
            }
        }
    }

    /// The queue pair has been destroyed.
    pub(super) fn destroyed_qp(&mut self, observer: &mut dyn Observer, handle: Handle) -> Result {
        let Some(qp) = self.qps.get(handle) else {
            return Ok(());
        };
        let former = ((qp.new.context, qp.new.number), observer.stack());
        self.former_qps.push_within(REMEMBERED, former)?;
        let called = qp.subject().and(Role::Called, observer.stack());
        let receive = self.receives.get(handle).and_then(|all| all.queue.front());
        if let (Some(receive), Some(cq)) =
            (receive, qp.new.recv_cq.and_then(|cq| self.cqs.get_mut(cq)))
        {
            let subject = called.request(receive.id, receive.bytes);
            cq.undrained = Some(subject.and(Role::Posted, receive.stack));
        }
        let signaled = || qp.sends.queue.iter().filter(|send| send.signaled);
        if let Some(first) = signaled().next() {
            report!(
                observer,
                NOT_DRAINED,
                called
                    .request(first.id, first.bytes)
                    .and(Role::Posted, first.stack),
                "the queue pair was destroyed while signalled sends had no polled completion: {}",
                signaled().count()
            );
        } else if qp.holds_shared {
            report!(
                observer,
                NOT_DRAINED,
                called,
                "the queue pair was destroyed before IBV_EVENT_QP_LAST_WQE_REACHED, and may hold \
                 receives of its shared queue"
            );
        } else {
            self.stopping(observer, handle);
        }
        Ok(())
    }

    /// The process is about to end with success, so it takes its last requests to have been carried
    /// out. This does not allocate.
    pub fn succeeding(&self, observer: &mut dyn Observer) {
        for (_, qp) in self.qps.iter().filter(|(_, qp)| qp.is_working()) {
            match qp.sends.queue.back() {
                Some(last) if self.ticks - last.tick < PATIENCE => report!(
                    observer,
                    WORK_LOST,
                    qp.subject()
                        .request(last.id, last.bytes)
                        .and(Role::Posted, last.stack),
                    "the process ended while send requests had no polled completion: {}",
                    qp.sends.queue.len()
                ),
                _ => {}
            }
        }
    }

    fn empty_queues(&mut self, handle: Handle) {
        while self.take_send(handle, 0).is_some() {}
        while self.take_receive(handle, 0).is_some() {}
    }

    pub(super) fn drop_qp(&mut self, handle: Handle) {
        self.empty_queues(handle);
        if let Some(NewQp {
            context, number, ..
        }) = self.qps.remove(handle).map(|qp| qp.new)
        {
            // Another thread may have been given the number already.
            if self.qp_numbers.get((context, number)) == Some(&handle) {
                self.qp_numbers.remove((context, number));
            }
        }
    }
}
