// SPDX-License-Identifier: GPL-2.0

//! The states of a queue pair (IBA 10.3): changes that its consumer asks for, and errors.

use super::{
    journal::{Cause, Effect},
    requester::Requester,
    responder::Responder,
    Cx, Qp,
};
use crate::{limits::MAX_RD_ATOMIC, queue::Cq};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Full, Relaxed},
        Arc,
    },
};
use rdma::{
    base::sync::{cond_resched, Bh},
    verbs::{Completion, CompletionKind, Event, Extra, QpChange, QpState, QpStatus, Status},
};

impl Qp {
    #[inline]
    pub(super) fn state(&self) -> QpState {
        QpState::from_raw(self.state.load(Relaxed)).unwrap_or(QpState::Error)
    }

    /// Runs `f` with the whole queue pair locked.
    fn locked<R>(
        self: &Arc<Self>,
        f: impl FnOnce(Cx<'_>, &mut Requester, &mut Responder) -> R,
    ) -> R {
        let bh = &Bh::disable();
        let mut requester = self.requester.lock(bh);
        let mut responder = self.responder.lock(bh);
        f(Cx { bh, qp: self }, &mut requester, &mut responder)
    }

    pub(crate) fn modify(self: &Arc<Self>, change: &QpChange<'_>) -> Result {
        let state = self.locked(|cx, requester, responder| {
            let from = self.state();
            let (to, settings) = change.apply(self.kind, from, *requester.settings())?;
            if settings.max_rd_atomic.max(settings.max_dest_rd_atomic) > MAX_RD_ATOMIC {
                return Err(EINVAL);
            }
            // Requests in progress were cut into packets for the path that they started on.
            if from == QpState::Sqd && to == QpState::Sqd && requester.is_busy() {
                return Err(EBUSY);
            }
            self.state.xchg(to as u32, Full);
            if to == QpState::Reset {
                cx.clear(requester, responder);
                return Ok(to);
            }
            let peer = settings.address.filter(|_| !self.kind.is_datagram());
            let peer = peer.map(|address| self.port.destination(&address, false));
            requester.configure(cx, &settings, peer, (from, to), change.notify_drained());
            responder.configure(cx, &settings, peer, (from, to));
            Ok(to)
        })?;
        // Flush, report an empty queue as drained, or start what was posted while draining.
        self.drive(false, cond_resched);
        if state == QpState::Error {
            self.recv_job();
        }
        Ok(())
    }

    pub(super) fn reset(self: &Arc<Self>) {
        self.locked(|cx, requester, responder| {
            self.state.xchg(QpState::Reset as u32, Full);
            cx.clear(requester, responder);
        });
    }

    pub(crate) fn query(self: &Arc<Self>) -> QpStatus {
        self.locked(|_, requester, responder| {
            let (state, mut settings) = (self.state(), *requester.settings());
            settings.sq_psn = requester.next_psn().get();
            settings.rq_psn = responder.next_psn().get();
            QpStatus {
                state,
                draining: state == QpState::Sqd && requester.is_busy(),
                settings,
                capacity: self.capacity,
                signal_all: requester.signals_all(),
            }
        })
    }
}

impl Cx<'_> {
    fn clear(self, requester: &mut Requester, responder: &mut Responder) {
        requester.reset();
        requester.forget_settings();
        responder.reset(self);
        self.qp.send_cq.forget(self.qp.handle);
        self.qp.recv_cq.forget(self.qp.handle);
    }

    /// Enters the error state, and has workers flush both queues. The caller holds either lock, and
    /// has seen a state other than reset. Says whether the state is new.
    pub(super) fn enter_error(self) -> bool {
        let was = self.qp.state.xchg(QpState::Error as u32, Full);
        self.qp.send_work.schedule();
        self.qp.recv_work.schedule();
        was != QpState::Error as u32
    }

    /// Stops the send queue of an unreliable service, unless the responder has failed meanwhile.
    pub(super) fn enter_send_error(self) {
        for from in [QpState::Rts, QpState::Sqd] {
            let _ = self
                .qp
                .state
                .cmpxchg(from as u32, QpState::Sqe as u32, Full);
        }
        self.qp.send_work.schedule();
    }

    /// Fails the queue pair for a cause that no completion can report. Takes the requester's lock.
    pub(super) fn abort(self, cause: Cause) {
        let _requester = self.qp.requester.lock(self.bh);
        if self.qp.state() != QpState::Reset {
            self.fail(cause);
        }
    }

    #[cold]
    fn fail(self, cause: Cause) {
        if self.enter_error() {
            self.note(Effect::Failed, cause);
            self.qp.upcall.raise(Event::QpFatal);
        }
    }

    /// A completion of this queue pair, with nothing but a length.
    #[inline]
    pub(super) fn completion(
        self,
        id: u64,
        kind: CompletionKind,
        status: Status,
        len: u32,
    ) -> Completion {
        Completion {
            id,
            qp: self.qp.handle,
            qp_number: self.qp.number().0,
            len,
            status,
            kind,
            extra: Extra::None,
            datagram: None,
        }
    }

    /// Adds a completion to `cq`. If that overruns, the queue pair fails and this returns false.
    #[inline]
    pub(super) fn complete(self, cq: &Cq, completion: &Completion, solicited: bool) -> bool {
        let pushed = cq.push(completion, solicited);
        if !pushed && self.qp.state() != QpState::Error {
            self.fail(Cause::Rule("its completion queue overran"));
        }
        pushed
    }
}
