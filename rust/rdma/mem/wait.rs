// SPDX-License-Identifier: GPL-2.0

//! Sleeps with a time limit.
//!
//! C header: [`include/linux/sched/signal.h`](srctree/include/linux/sched/signal.h)

use kernel::{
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
