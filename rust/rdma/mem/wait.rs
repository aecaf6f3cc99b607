// SPDX-License-Identifier: GPL-2.0

//! Sleeps with a time limit.
//!
//! C header: [`include/linux/sched/signal.h`](srctree/include/linux/sched/signal.h)

use kernel::{
    bindings::init_completion,
    prelude::*,
    task::Task,
    time::{msecs_to_jiffies, Delta, Jiffies},
    types::Opaque,
};

/// `time` as a timeout. It is cut to 49 days, and to nothing if it is negative.
pub(super) fn jiffies_of(time: Delta) -> Jiffies {
    msecs_to_jiffies(time.as_millis().clamp(0, u32::MAX.into()) as u32)
}

/// A timer that interrupts `task`.
#[repr(C)]
struct Alarm {
    timer: Opaque<bindings::timer_list>,
    task: *mut bindings::task_struct,
}

/// # Safety
///
/// `timer` is the first field of an [`Alarm`] whose task is inside [`interrupt_after`].
unsafe extern "C" fn ring(timer: *mut bindings::timer_list) {
    // SAFETY: The caller guarantees it, and that task waits for this call before it goes on.
    unsafe {
        let task = (*timer.cast::<Alarm>()).task;
        bindings::set_notify_signal_flag(task);
        kernel::bindings::wake_up_process(task);
    }
}

/// Runs `f`. After `limit`, its interruptible sleeps end as on a signal that has no handler.
pub(super) fn interrupt_after<R>(limit: Delta, f: impl FnOnce() -> R) -> R {
    let alarm = Alarm {
        timer: Opaque::uninit(),
        task: Task::current_raw(),
    };
    let timer = (&raw const alarm).cast_mut().cast();
    // SAFETY: The alarm stays in place until its timer is deleted below.
    unsafe {
        bindings::timer_setup_on_stack(timer, Some(ring));
        bindings::mod_timer(timer, bindings::jiffies().wrapping_add(jiffies_of(limit)));
    }
    let result = f();
    // SAFETY: The timer was set up above. Only a task itself changes its flags.
    unsafe {
        bindings::timer_delete_sync(timer);
        bindings::timer_destroy_on_stack(timer);
        // A process clears it on its way out of the kernel.
        if (*alarm.task).flags & kernel::bindings::PF_KTHREAD != 0 {
            bindings::clear_notify_signal();
        }
    }
    result
}

/// Something that happens once, for which a task can wait without heeding ordinary signals.
#[pin_data]
pub struct Latch {
    #[pin]
    completion: Opaque<kernel::bindings::completion>,
}

// SAFETY: A completion locks itself.
unsafe impl Send for Latch {}
// SAFETY: As above.
unsafe impl Sync for Latch {}

impl Latch {
    /// A closed latch.
    pub fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `slot` is writable and pinned.
            completion <- Opaque::ffi_init(|slot| unsafe { init_completion(slot) }),
        })
    }

    /// Ends every wait, now and later. Any context.
    pub fn open(&self) {
        // SAFETY: The completion is initialised.
        unsafe { kernel::bindings::complete_all(self.completion.get()) };
    }

    /// Sleeps until the latch is open, `limit` has passed, or the task is killed.
    pub fn wait(&self, limit: Delta) {
        let (completion, timeout) = (self.completion.get(), jiffies_of(limit));
        // SAFETY: The completion is initialised.
        unsafe { kernel::bindings::wait_for_completion_killable_timeout(completion, timeout) };
    }
}

/// Whether the calling task has been killed.
pub fn is_killed() -> bool {
    // SAFETY: The task is live.
    unsafe { bindings::fatal_signal_pending(Task::current_raw()) != 0 }
}

/// The error with which the current system call runs again, after any signal handlers.
pub fn restart_syscall() -> Error {
    // SAFETY: It only makes the task look for signals.
    Error::from_errno(unsafe { bindings::restart_syscall() })
}
