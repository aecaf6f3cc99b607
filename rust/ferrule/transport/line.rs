// SPDX-License-Identifier: GPL-2.0

//! The bound on what a link's reliable packets hold in this host's queues.
//!
//! Without it, many queue pairs that each keep within their window overflow a qdisc or a CPU's
//! backlog together. Past the bound they wait in line, and one worker gives them a turn each as the
//! queues empty. The network stack does not announce that, so the worker polls, but only while
//! someone waits.

use super::{Cx, Port};
use crate::{
    ids::QpNumber,
    limits::MAX_QP,
    protocol::{context::Instant, Caller, Half, Turn},
    queue::Fifo,
};
use kernel::{
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
    time::Delta,
};
use rdma::{
    base::{
        sync::{cond_resched, read_once, Bh, SpinLockBh},
        work::{Job, Work},
    },
    new_spinlock_bh,
    verbs::QpKind,
};

/// In bytes of memory. It is less than a default queue of 1000 of the smallest packets.
const BOUND: usize = 512 << 10;

/// How often the worker looks for room. The bound lasts this long at 80 Gbit/s.
const POLL: Delta = Delta::from_micros(50);

/// How many turns the worker gives out before it lets other work run.
const ROUND: u32 = 64;

/// Where a half of a queue pair stands.
pub(super) struct Place(Atomic<u32>);

impl Place {
    const OUT: u32 = 0;
    const WAITING: u32 = 1;
    /// It has left the front of the line, and may send once.
    const CALLED: u32 = 2;

    pub(super) fn new() -> Self {
        Self(Atomic::new(Self::OUT))
    }
}

#[derive(Clone, Copy)]
struct Waiter {
    qp: QpNumber,
    half: Half,
}

#[pin_data]
pub(super) struct Line {
    #[pin]
    waiters: SpinLockBh<Fifo<Waiter>>,
    /// How many wait, for a look without the lock.
    length: Atomic<u32>,
    #[pin]
    work: Work<Port>,
}

impl Line {
    pub(super) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            waiters <- {
                let waiters = Fifo::new(2 * MAX_QP)?;
                new_spinlock_bh!(waiters)
            },
            length: Atomic::new(0),
            work <- Work::new(static_lock_class!()),
        })
    }

    fn change<R>(&self, bh: &Bh, f: impl FnOnce(&mut Fifo<Waiter>) -> R) -> R {
        let mut waiters = self.waiters.lock(bh);
        let result = f(&mut waiters);
        self.length.store(waiters.len(), Relaxed);
        result
    }
}

impl Port {
    /// Starts the line's worker, which keeps the port alive until [`Port::stop`].
    pub(crate) fn start(self: &Arc<Self>) -> Result {
        let job = Job::new(
            self.clone(),
            Self::serve_line,
            self.workers.anywhere.clone(),
        )?;
        self.line.work.start(job);
        Ok(())
    }

    /// Sleeps.
    pub(crate) fn stop(&self) {
        self.line.work.stop();
    }

    fn serve_line(self: &Arc<Self>) {
        for _ in 0..ROUND {
            let bh = Bh::disable();
            if self.line.length.load(Relaxed) != 0 && self.endpoint.queued(&bh) >= BOUND {
                return self.line.work.schedule_for(Instant::now() + POLL);
            }
            let Some(Waiter { qp, half }) = self.line.change(&bh, Fifo::pop) else {
                return;
            };
            if let Some(qp) = self.qps.get(&bh, qp.0) {
                Cx { bh: &bh, qp }.call(half);
            }
            drop(bh);
            cond_resched();
        }
        self.line.work.schedule();
    }
}

impl<'a> Cx<'a> {
    #[inline]
    fn place(self, half: Half) -> &'a Atomic<u32> {
        let [requester, responder] = &self.qp.places;
        match half {
            Half::Requester => &requester.0,
            Half::Responder => &responder.0,
        }
    }

    pub(super) fn is_in_line(self, half: Half) -> bool {
        self.place(half).load(Relaxed) == Place::WAITING
    }

    /// Gives `half` the turn that it has waited for. Its lock orders the changes of its place.
    fn call(self, half: Half) {
        let place = self.place(half);
        let with_place = |run: &mut dyn FnMut() -> Turn| {
            place.store(Place::CALLED, Relaxed);
            let turn = run();
            let _ = place.cmpxchg(Place::CALLED, Place::OUT, Relaxed);
            // It goes to the back of the line for the rest.
            if turn == Turn::More {
                self.join_line(half);
            }
        };
        match half {
            Half::Requester => {
                let mut requester = self.qp.requester.lock(self.bh);
                // A number can pass to another queue pair while it waits, and only RC joins.
                if self.qp.kind == QpKind::Rc {
                    with_place(&mut || {
                        requester.run(self, self.qp.state(), &mut Caller::default())
                    });
                }
            }
            Half::Responder => {
                let mut responder = self.qp.responder.lock(self.bh);
                with_place(&mut || responder.run(self));
            }
        }
    }

    /// Whether `half`, whose lock is held, may send now. If not, it waits in line.
    #[inline]
    pub(super) fn may_queue(self, half: Half) -> bool {
        let port = self.port();
        let may = match read_once(self.place(half)) {
            Place::OUT => {
                read_once(&port.line.length) == 0 && port.endpoint.queued(self.bh) < BOUND
            }
            place => place == Place::CALLED,
        };
        if !may {
            self.join_line(half);
        }
        may
    }

    #[cold]
    fn join_line(self, half: Half) {
        let (line, place) = (&self.port().line, self.place(half));
        if place.load(Relaxed) == Place::WAITING {
            return;
        }
        let qp = self.qp.number();
        let joined = line.change(self.bh, |waiters| {
            // Destroyed queue pairs keep their places until those come up.
            if waiters.len() == waiters.capacity() {
                waiters.retain(|waiter| self.port().qps.get(self.bh, waiter.qp.0).is_some());
            }
            waiters.push(Waiter { qp, half }).map(|()| waiters.len())
        });
        match joined {
            Ok(length) => {
                place.store(Place::WAITING, Relaxed);
                if length == 1 {
                    line.work.schedule();
                }
            }
            // Only kernel users' queue pairs can fill the line. They then try again at once.
            Err(_) => self.qp.work(half).schedule(),
        }
    }
}
