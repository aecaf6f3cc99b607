// SPDX-License-Identifier: GPL-2.0

//! Workqueues of a driver's own, and work that can be timed and stopped.
//!
//! C header: [`include/linux/workqueue.h`](srctree/include/linux/workqueue.h)

use bindings::{WQ_CPU_INTENSIVE, WQ_MEM_RECLAIM, WQ_PERCPU, WQ_UNBOUND};
use core::ptr::{null_mut, NonNull};
use kernel::{
    alloc::{AllocError, Flags},
    container_of,
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Relaxed},
        Arc, LockClassKey,
    },
    time::{hrtimer::HrTimerExpires, Delta, Instant, Monotonic},
    types::Opaque,
    workqueue::Queue,
};

/// The monotonic clock, as the time since the machine started.
#[inline]
pub fn uptime() -> Delta {
    Delta::from_nanos(HrTimerExpires::as_nanos(&Instant::<Monotonic>::now()))
}

/// A workqueue, for [`Work`] and for closures.
///
/// Dropping it waits for everything on it, and so sleeps. It does not lend out the kernel crate's
/// [`Queue`]: delayed work is not on the queue until its timer fires, so dropping would not wait
/// for it, and the timer would find the queue freed.
///
/// ```compile_fail,E0308
/// use {kernel::workqueue::Queue, rdma::base::work::WorkQueue};
///
/// fn lend(queue: &WorkQueue) -> &Queue {
///     queue
/// }
/// ```
///
/// # Invariants
///
/// The pointer is a live workqueue that this value owns.
pub struct WorkQueue(NonNull<bindings::workqueue_struct>);

// SAFETY: A workqueue may be used and destroyed from any thread.
unsafe impl Send for WorkQueue {}
// SAFETY: As above.
unsafe impl Sync for WorkQueue {}

impl WorkQueue {
    /// Creates an unbound queue that runs up to `max_active` items at once; 0 is the default.
    ///
    /// With `reclaim`, it makes progress when no memory can be had, as storage traffic needs.
    pub fn new(name: &CStr, reclaim: bool, max_active: u16) -> Result<Self> {
        let reclaim = if reclaim { WQ_MEM_RECLAIM } else { 0 };
        Self::allocate(name, WQ_UNBOUND | reclaim, max_active)
    }

    /// Creates a queue whose items run on the CPU that queued them, even when no memory can be had.
    pub fn per_cpu(name: &CStr) -> Result<Self> {
        Self::allocate(name, WQ_PERCPU | WQ_MEM_RECLAIM | WQ_CPU_INTENSIVE, 0)
    }

    fn allocate(name: &CStr, flags: bindings::wq_flags, max_active: u16) -> Result<Self> {
        let name = name.as_char_ptr();
        // SAFETY: `name` is a C string, which the call copies.
        let queue = unsafe { bindings::alloc_workqueue(name, flags, max_active.into()) };
        // INVARIANT: It was just allocated.
        NonNull::new(queue).map(Self).ok_or(ENOMEM)
    }

    /// Runs `f` once on the queue. `flags` are for the allocation that holds it until then.
    pub fn try_spawn<F>(&self, flags: Flags, f: F) -> Result<(), AllocError>
    where
        F: FnOnce() + Send + 'static,
    {
        // SAFETY: By the invariant the queue outlives the call. The closure is on the queue when
        // the call returns, so `drop` waits for it.
        unsafe { Queue::from_raw(self.0.as_ptr()) }.try_spawn(flags, f)
    }

    /// Waits until the queue is empty, counting what its items queue meanwhile. Sleeps.
    pub fn drain(&self) {
        // SAFETY: By the invariant the queue is live.
        unsafe { bindings::drain_workqueue(self.0.as_ptr()) };
    }
}

impl Drop for WorkQueue {
    fn drop(&mut self) {
        // SAFETY: We own the queue, and nothing borrows it.
        unsafe { bindings::destroy_workqueue(self.0.as_ptr()) };
    }
}

/// The function that a [`Work`] runs, with its argument and its queue.
pub struct Job<T> {
    owner: Arc<T>,
    run: fn(&Arc<T>),
    queue: Arc<WorkQueue>,
}

impl<T: 'static> Job<T> {
    /// Prepares to call `run(&owner)` on `queue`.
    pub fn new(owner: Arc<T>, run: fn(&Arc<T>), queue: Arc<WorkQueue>) -> Result<KBox<Self>> {
        Ok(KBox::new(Self { owner, run, queue }, GFP_KERNEL)?)
    }
}

/// A function that runs in a worker, now or at a deadline, and never on two CPUs at once.
///
/// It is usually a field of its owner. Between [`Work::start`] and [`Work::stop`] it holds a
/// reference to that owner, so that scheduling it takes none. At other times scheduling does
/// nothing. An owner that never calls `stop` is never freed.
///
/// # Examples
///
/// ```
/// use kernel::{
///     static_lock_class,
///     sync::Arc,
///     time::{Delta, Instant},
/// };
/// use rdma::base::work::{Job, Work, WorkQueue};
///
/// #[pin_data]
/// struct Heartbeat {
///     #[pin]
///     work: Work<Heartbeat>,
/// }
///
/// fn beat(this: &Arc<Heartbeat>) {
///     this.work.schedule_for(Instant::now() + Delta::from_secs(1));
/// }
///
/// let queue = Arc::new(WorkQueue::new(c"heartbeat", false, 0)?, GFP_KERNEL)?;
/// let heartbeat = pin_init!(Heartbeat { work <- Work::new(static_lock_class!()) });
/// let heartbeat = Arc::pin_init(heartbeat, GFP_KERNEL)?;
/// heartbeat.work.start(Job::new(heartbeat.clone(), beat, queue)?);
/// heartbeat.work.schedule();
/// heartbeat.work.stop();
/// # Ok::<(), Error>(())
/// ```
///
/// The owner may not borrow, because work that is leaked could run after the borrow has ended:
///
/// ```compile_fail,E0521
/// use kernel::sync::Arc;
/// use rdma::base::work::{Job, WorkQueue};
///
/// fn borrows(owner: Arc<&u32>, queue: Arc<WorkQueue>) {
///     let _job = Job::new(owner, |_| (), queue);
/// }
/// ```
///
/// # Invariants
///
/// `job` is null or an owned box. `work` is enabled only while `job` is set and `queue` is its
/// queue. A disabled work item is never queued, and its queue is not looked at.
#[pin_data(PinnedDrop)]
pub struct Work<T> {
    #[pin]
    work: Opaque<bindings::work_struct>,
    #[pin]
    timer: Opaque<bindings::hrtimer>,
    job: Atomic<*mut Job<T>>,
    queue: Atomic<*mut bindings::workqueue_struct>,
    phase: Atomic<u32>,
}

const NEW: u32 = 0;
const STARTING: u32 = 1;
const STARTED: u32 = 2;
const STOPPED: u32 = 3;

// SAFETY: The C objects synchronise themselves; the owner is shared with a worker thread.
unsafe impl<T: Send + Sync> Send for Work<T> {}
// SAFETY: As above.
unsafe impl<T: Send + Sync> Sync for Work<T> {}

impl<T: Send + Sync + 'static> Work<T> {
    /// Creates work that is not started. `class` comes from `static_lock_class!()`.
    pub fn new(class: Pin<&'static LockClassKey>) -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `slot` is writable and pinned, and the key is static.
            // INVARIANT: The work item starts out disabled.
            work <- Opaque::ffi_init(|slot| unsafe {
                bindings::init_work(slot, Some(Self::run), class.as_ptr().cast());
                bindings::disable_work(slot);
            }),
            // SAFETY: `slot` is writable and pinned.
            timer <- Opaque::ffi_init(|slot| unsafe {
                let clock = kernel::bindings::CLOCK_MONOTONIC as i32;
                bindings::hrtimer_setup(slot, Some(Self::expire), clock, bindings::HRTIMER_MODE_ABS)
            }),
            job: Atomic::new(null_mut()),
            queue: Atomic::new(null_mut()),
            phase: Atomic::new(NEW),
        })
    }

    /// Gives the work its job. Only the first call has an effect.
    pub fn start(&self, job: KBox<Job<T>>) {
        if self.phase.cmpxchg(NEW, STARTING, Full).is_ok() {
            self.queue.store(job.queue.0.as_ptr(), Relaxed);
            self.job.xchg(KBox::into_raw(job), Full);
            // SAFETY: The work item is initialised and was disabled once.
            // INVARIANT: The job and its queue are set.
            unsafe { bindings::enable_work(self.work.get()) };
            self.phase.xchg(STARTED, Full);
        }
    }

    /// Queues a run, unless one is queued already. Any context.
    #[inline]
    pub fn schedule(&self) {
        let queue = self.queue.load(Acquire);
        if !queue.is_null() {
            // SAFETY: By the invariant the queue is live, or the call does not look at it.
            unsafe { bindings::queue_work(queue, self.work.get()) };
        }
    }

    /// Schedules a run at `deadline`, which replaces any deadline set before. Any context.
    pub fn schedule_for(&self, deadline: Instant<Monotonic>) {
        let deadline = HrTimerExpires::as_nanos(&deadline);
        // SAFETY: The timer is initialised, and is cancelled before it is freed.
        unsafe { bindings::hrtimer_start_at(self.timer.get(), deadline) };
    }

    /// # Safety
    ///
    /// `work` is the field of a live `Work<T>`, and the workqueue is the caller.
    unsafe extern "C" fn run(work: *mut bindings::work_struct) {
        // SAFETY: The caller guarantees it.
        let this = unsafe { &*container_of!(Opaque::cast_from(work), Self, work) };
        // SAFETY: The item was enabled when it was queued, and `stop` waits for this call before it
        // frees the job.
        let job = unsafe { &*this.job.load(Acquire) };
        (job.run)(&job.owner);
    }

    /// # Safety
    ///
    /// `timer` is the field of a live `Work<T>`.
    unsafe extern "C" fn expire(timer: *mut bindings::hrtimer) -> bindings::hrtimer_restart {
        // SAFETY: The caller guarantees it.
        unsafe { &*container_of!(Opaque::cast_from(timer), Self, timer) }.schedule();
        bindings::hrtimer_restart::HRTIMER_NORESTART
    }
}

impl<T> Work<T> {
    /// Waits for a run in progress, prevents all others, and drops the reference to the owner.
    ///
    /// Sleeps if the work was started. The job itself must not call it.
    pub fn stop(&self) {
        if self.phase.cmpxchg(STARTED, STOPPED, Full).is_ok() {
            // SAFETY: The work item is initialised.
            unsafe { bindings::disable_work_sync(self.work.get()) };
            // SAFETY: `start` stored a box, only one caller gets here, and no run is left.
            // INVARIANT: The work item is disabled.
            drop(unsafe { KBox::from_raw(self.job.xchg(null_mut(), Full)) });
        }
        // SAFETY: The timer is initialised.
        unsafe { bindings::hrtimer_cancel(self.timer.get()) };
    }
}

#[pinned_drop]
impl<T> PinnedDrop for Work<T> {
    fn drop(self: Pin<&mut Self>) {
        self.stop();
    }
}
