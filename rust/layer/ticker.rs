// SPDX-License-Identifier: GPL-2.0

//! The layer's one thread, which calls a function at each tick of the model's clock.

use crate::{
    process::{self, files, futex},
    sys,
};
use check::model::TICK_MS;
use core::{
    ffi::{c_int, c_void},
    mem::transmute,
    ptr::{null, null_mut},
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};

/// The thread, or 0 if this process has none.
static THREAD: AtomicU64 = AtomicU64::new(0);
/// 1 when the thread is to end. It sleeps on this word.
static STOPPING: AtomicU32 = AtomicU32::new(0);

/// Whether the program's own threads have all ended, as after `pthread_exit` in `main`.
///
/// It opens no file, whose descriptor one of those threads might close or expect to get.
fn is_alone() -> bool {
    // The directory has two links and one for each thread, so 4 means the main thread and this one.
    // A main thread that has ended is still counted, but `/proc/self/cwd` then gives `ENOENT`.
    files::link_count(c"/proc/self/task") == 4
        && files::target(c"/proc/self/cwd", &mut [0]).is_empty()
        && process::errno() == sys::ENOENT as c_int
}

extern "C" fn run(tick: *mut c_void) -> *mut c_void {
    // SAFETY: Only `start` names this function, and it gives the thread a `fn()`.
    let tick = unsafe { transmute::<*mut c_void, fn()>(tick) };
    let pause = sys::timespec {
        tv_sec: 0,
        tv_nsec: TICK_MS as i64 * 1_000_000,
    };
    // SAFETY: The thread is this one, and the name is a C string.
    unsafe { sys::pthread_setname_np(sys::pthread_self(), c"ferrule-check".as_ptr()) };
    while !is_alone() {
        futex::wait(&STOPPING, 0, Some(&pause));
        if STOPPING.load(Relaxed) != 0 {
            break;
        }
        tick();
    }
    null_mut()
}

/// Starts the thread, which takes none of the program's signals. Says whether it could.
pub(crate) fn start(tick: fn()) -> bool {
    let mut thread = 0;
    // SAFETY: `thread` is valid for the call.
    let error = process::undisturbed(|| unsafe {
        sys::pthread_create(&mut thread, null(), Some(run), tick as *mut c_void)
    });
    if error == 0 {
        THREAD.store(thread, Relaxed);
    }
    error == 0
}

/// For the child of a fork, which does not inherit the thread.
pub(crate) fn forked() {
    THREAD.store(0, Relaxed);
}

/// Ends the thread, and waits for it. The caller must hold no lock that a tick takes.
pub(crate) fn stop() {
    let thread = THREAD.swap(0, Relaxed);
    if thread != 0 {
        STOPPING.store(1, Relaxed);
        futex::wake(&STOPPING);
        // SAFETY: Nothing else joins the thread. If it is the caller, the call fails.
        process::undisturbed(|| unsafe { sys::pthread_join(thread, null_mut()) });
    }
}
