// SPDX-License-Identifier: GPL-2.0

//! A fault, as whoever met it sees it and as a worker does. It knows nothing of queue pairs.

use super::{
    dmabuf::{self, Attached},
    odp::{self, Odp, PageFault},
    refusal::{Refusal, Rule},
    Ask,
};
use core::ops::Range;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed},
        Arc,
    },
};
use rdma::{
    base::sync::{new_spinlock_bh, SpinLockBh},
    mem::{Advice, Dmabuf, Mirror},
};

/// How long a worker waits for one page or fence before it lets go of the process, looks whether
/// anyone still cares, and serves others. This is what bounds a fault that never resolves.
pub(super) const PATIENCE_MS: u32 = 500;

/// Someone who waits for a [`Fault`].
pub(crate) trait Wake: Send + Sync {
    /// Runs under a spinlock, and may only queue work.
    fn wake(&self);
}

/// What a worker is to do.
pub(super) enum Job {
    Pages(Arc<Mirror<Odp>>, PageFault),
    Remap(Arc<Dmabuf<Attached>>),
    /// The addresses from `next` to `end` are left.
    Prefetch {
        mirror: Arc<Mirror<Odp>>,
        advice: Advice,
        next: Atomic<usize>,
        end: usize,
    },
}

impl Job {
    /// The object worked on, the address that is needed first, and all that may be covered.
    pub(super) fn reach(&self) -> (usize, usize, Range<usize>) {
        match self {
            Self::Pages(mirror, fault) => (Arc::as_ptr(mirror).addr(), fault.address, fault.wide()),
            Self::Remap(buffer) => (Arc::as_ptr(buffer).addr(), 0, 0..1),
            Self::Prefetch {
                mirror, next, end, ..
            } => {
                let next = next.load(Relaxed);
                (Arc::as_ptr(mirror).addr(), next, odp::step(next, *end))
            }
        }
    }
}

#[derive(Default)]
struct Progress {
    outcome: Option<Result<(), Rule>>,
    waker: Option<Arc<dyn Wake>>,
}

/// A [`Job`] in a pager's hands. The last reference may be dropped in atomic context.
#[pin_data]
pub(super) struct Request {
    pub(super) job: Job,
    /// Whether it has had a turn, or is no more than advice.
    pub(super) patient: AtomicFlag,
    pub(super) abandoned: AtomicFlag,
    #[pin]
    progress: SpinLockBh<Progress>,
}

impl Request {
    pub(super) fn new(job: Job, flags: kernel::alloc::Flags) -> Result<Arc<Self>> {
        let this = pin_init!(Self {
            patient: AtomicFlag::new(matches!(job, Job::Prefetch { .. })),
            job,
            abandoned: AtomicFlag::new(false),
            progress <- new_spinlock_bh!(Progress::default()),
        });
        Arc::pin_init(this, flags)
    }

    /// Gives the job a turn, and returns whether it needs another.
    ///
    /// `waits` is told the page that the turn is about to sleep for.
    pub(super) fn serve(&self, waits: &dyn Fn(Range<usize>)) -> bool {
        let first = !self.patient.xchg(true, Relaxed);
        let (result, rule) = match &self.job {
            Job::Pages(mirror, fault) => {
                (odp::handle(mirror, fault, first, waits), Rule::NotMapped)
            }
            Job::Remap(buffer) => (dmabuf::map(buffer), Rule::Revoked),
            Job::Prefetch {
                mirror,
                advice,
                next,
                end,
            } => {
                let mut at = next.load(Relaxed);
                let result = odp::prefetch(mirror, *advice, &mut at, *end, waits);
                next.store(at, Relaxed);
                (
                    result.and_then(|()| (at >= *end).then_some(()).ok_or(EAGAIN)),
                    Rule::NotMapped,
                )
            }
        };
        match result {
            Err(EINTR | EAGAIN) => return true,
            Err(ENOMEM) => self.finish(Err(Rule::OutOfMemory)),
            result => self.finish(result.map_err(|_| rule)),
        }
        false
    }

    pub(super) fn finish(&self, outcome: Result<(), Rule>) {
        self.progress.with(|progress| {
            progress.outcome = Some(outcome);
            if let Some(waker) = &progress.waker {
                waker.wake();
            }
        });
    }
}

/// Memory that is on its way. Dropping this, in any context with interrupts on, stops the waiting.
pub(crate) struct Fault {
    /// None if there was no memory even to ask. Such a fault is over at once, and is met again.
    request: Option<Arc<Request>>,
    access: (super::Range, super::Need),
}

impl Fault {
    pub(super) fn new(request: Option<Arc<Request>>, ask: &Ask) -> Self {
        Self {
            request,
            access: ask.refusal,
        }
    }

    /// Has `waker` woken once when the fault ends, or now if it has.
    pub(crate) fn watch(&self, waker: Arc<dyn Wake>) {
        let Some(request) = &self.request else {
            return waker.wake();
        };
        request.progress.with(|progress| {
            if progress.outcome.is_some() {
                waker.wake();
            }
            progress.waker.replace(waker)
        });
    }

    /// `None` while it lasts, then whether to try the access again.
    pub(crate) fn outcome(&self) -> Option<Result<(), Refusal>> {
        let outcome = match &self.request {
            Some(request) => request.progress.with(|progress| progress.outcome)?,
            None => Ok(()),
        };
        Some(outcome.map_err(|rule| Refusal::access(self.access.0, self.access.1, rule)))
    }
}

impl Drop for Fault {
    fn drop(&mut self) {
        if let Some(request) = &self.request {
            request.abandoned.store(true, Relaxed);
            request.progress.with(|progress| progress.waker.take());
        }
    }
}
