// SPDX-License-Identifier: GPL-2.0

//! The queue of one process's faults, and the bounded set of workers that serve it.
//!
//! A worker claims the addresses it is working on. A fault inside a claim stays queued, and finds
//! its page resident when its turn comes: that is how overlapping faults merge. A worker that has
//! to sleep first narrows its claim to one page, so that it holds up no one who wants another.

use super::{
    fault::{Fault, Job, Request},
    odp::Streams,
    Ask,
};
use core::ops::{Deref, Range};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{atomic::Relaxed, Arc, Mutex},
    task::Pid,
};
use rdma::base::{
    sync::{cond_resched, new_spinlock_bh, Bh, SpinLockBh},
    work::WorkQueue,
};

/// Workers of one process.
const MAX_WORKERS: usize = 16;
/// Queued requests of one process, past which advice is refused. Faults are bounded by queue pairs.
const MAX_ADVICE: usize = 8192;

/// The addresses of one object that a worker is bringing in.
#[derive(Clone, Default)]
struct Claim {
    object: usize,
    range: Range<usize>,
}

#[derive(Default)]
struct Queue {
    waiting: KVec<Arc<Request>>,
    /// One for each worker that exists. One with nothing in hand has an empty claim.
    seats: [Option<Claim>; MAX_WORKERS],
}

impl Queue {
    fn is_ready(&self, request: &Request) -> bool {
        let (object, address, _) = request.job.reach();
        let mut claims = self.seats.iter().flatten();
        !claims.any(|claim| claim.object == object && claim.range.contains(&address))
    }

    fn set_seat(&mut self, seat: usize, claim: Option<Claim>) {
        if let Some(seat) = self.seats.get_mut(seat) {
            *seat = claim;
        }
    }

    /// The next request for the worker in `seat`. If there is none, the worker has left.
    fn next(&mut self, seat: usize) -> Option<Arc<Request>> {
        self.set_seat(seat, None);
        self.waiting
            .retain(|request| !request.abandoned.load(Relaxed));
        let find = |hurried: bool| {
            self.waiting.iter().position(|request| {
                !(hurried && request.patient.load(Relaxed)) && self.is_ready(request)
            })
        };
        let position = find(true).or_else(|| find(false))?;
        let request = self.waiting.remove(position).ok()?;
        let (object, _, range) = request.job.reach();
        self.set_seat(seat, Some(Claim { object, range }));
        Some(request)
    }

    fn push(&mut self, request: Arc<Request>) -> Result {
        if self.waiting.len() == self.waiting.capacity() {
            self.waiting
                .retain(|request| !request.abandoned.load(Relaxed));
        }
        Ok(self.waiting.push(request, GFP_ATOMIC | __GFP_NOWARN)?)
    }
}

#[pin_data]
pub(super) struct Pager {
    #[pin]
    queue: SpinLockBh<Queue>,
    #[pin]
    pub(super) streams: SpinLockBh<Streams>,
    workers: Arc<WorkQueue>,
}

impl Pager {
    /// Puts a new worker in `seat`, and says whether there was memory for one.
    fn spawn(self: &Arc<Self>, queue: &mut Queue, seat: usize) -> bool {
        let this = self.clone();
        let spawned = (self.workers).try_spawn(GFP_ATOMIC | __GFP_NOWARN, move || this.work(seat));
        spawned
            .inspect(|()| queue.set_seat(seat, Some(Claim::default())))
            .is_ok()
    }

    /// Starts one more worker if there is a seat for it. Fails only if there is then none at all.
    fn recruit(self: &Arc<Self>, queue: &mut Queue) -> Result {
        if let Some(seat) = queue.seats.iter().position(Option::is_none) {
            self.spawn(queue, seat);
        }
        queue
            .seats
            .iter()
            .any(Option::is_some)
            .then_some(())
            .ok_or(ENOMEM)
    }

    fn submit(self: &Arc<Self>, queue: &mut Queue, request: Arc<Request>) -> Result {
        // Otherwise the worker whose claim it is in comes to it.
        if queue.is_ready(&request) {
            self.recruit(queue)?;
        }
        queue.push(request)
    }

    /// Starts a fault for the access `ask`.
    pub(super) fn fault(self: &Arc<Self>, bh: &Bh, job: Job, ask: &Ask) -> Fault {
        let request = Request::new(job, GFP_ATOMIC | __GFP_NOWARN).ok();
        let queued = |request: &Arc<Request>| {
            self.submit(&mut self.queue.lock(bh), request.clone())
                .is_ok()
        };
        Fault::new(request.filter(queued), ask)
    }

    /// Queues a job that nobody waits for. Sleeps.
    pub(super) fn advise(self: &Arc<Self>, job: Job) -> Result {
        let request = Request::new(job, GFP_KERNEL_ACCOUNT)?;
        self.queue
            .with(|queue| match queue.waiting.len() < MAX_ADVICE {
                true => self.submit(queue, request),
                false => Err(EAGAIN),
            })
    }

    fn narrow(self: &Arc<Self>, seat: usize, page: Range<usize>) {
        self.queue.with(|queue| {
            if let Some(Some(claim)) = queue.seats.get_mut(seat) {
                claim.range = page;
            }
            if queue.waiting.iter().any(|request| queue.is_ready(request)) {
                // If this fails they wait for our patience to end.
                let _ = self.recruit(queue);
            }
        });
    }

    fn work(self: &Arc<Self>, seat: usize) {
        while let Some(request) = self.queue.with(|queue| queue.next(seat)) {
            if request.serve(&|page| self.narrow(seat, page)) {
                // All processes share the workqueue, so a job that goes on lines up there again.
                let (queued, relieved) = (self.queue)
                    .with(|queue| (queue.push(request.clone()), self.spawn(queue, seat)));
                if queued.is_err() {
                    request.finish(Ok(()));
                }
                if relieved {
                    return;
                }
            }
            cond_resched();
        }
    }
}

struct Tenant {
    process: Pid,
    regions: usize,
    pager: Arc<Pager>,
}

/// The pagers of the processes that have regions which can fault.
#[pin_data]
pub(super) struct Pagers {
    #[pin]
    tenants: Mutex<KVec<Tenant>>,
    workers: Arc<WorkQueue>,
}

impl Pagers {
    pub(super) fn new(workers: Arc<WorkQueue>) -> Result<Arc<Self>> {
        let this = pin_init!(Self {
            tenants <- new_mutex!(KVec::new()),
            workers,
        });
        Arc::pin_init(this, GFP_KERNEL)
    }

    pub(super) fn of_current_process(self: &Arc<Self>) -> Result<PagerRef> {
        let process = current!().group_leader().pid();
        let mut tenants = self.tenants.lock();
        let pager = match tenants.iter_mut().find(|tenant| tenant.process == process) {
            Some(tenant) => {
                tenant.regions += 1;
                tenant.pager.clone()
            }
            None => {
                let pager = pin_init!(Pager {
                    queue <- new_spinlock_bh!(Queue::default()),
                    streams <- new_spinlock_bh!(Streams::default()),
                    workers: self.workers.clone(),
                });
                let pager = Arc::pin_init(pager, GFP_KERNEL_ACCOUNT)?;
                let tenant = Tenant {
                    process,
                    regions: 1,
                    pager: pager.clone(),
                };
                tenants.push(tenant, GFP_KERNEL)?;
                pager
            }
        };
        Ok(PagerRef {
            pager,
            pagers: self.clone(),
        })
    }
}

/// A region's share of its process's pager. Dropping it sleeps.
pub(super) struct PagerRef {
    pager: Arc<Pager>,
    pagers: Arc<Pagers>,
}

impl Deref for PagerRef {
    type Target = Arc<Pager>;

    fn deref(&self) -> &Arc<Pager> {
        &self.pager
    }
}

impl Drop for PagerRef {
    fn drop(&mut self) {
        self.pagers.tenants.lock().retain(|tenant| {
            tenant.regions -= usize::from(Arc::ptr_eq(&tenant.pager, &self.pager));
            tenant.regions != 0
        });
    }
}
