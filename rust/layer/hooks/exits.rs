// SPDX-License-Identifier: GPL-2.0

//! Hooks for `exit`, `_exit`, `_Exit` and `quick_exit`.
//!
//! Each prints the process's errors, and turns status 0 into 1 if one of them is not suppressed.

use crate::{process::linker::Next, sanitizers, state, sys, verdict};
use core::{
    ffi::{c_int, c_void},
    mem::transmute,
    ptr::null_mut,
};

/// The status that the process is to exit with, in place of `status`.
fn judge(status: c_int) -> c_int {
    if !state::is_active() {
        return status;
    }
    state::feed(|state| {
        state.hear_driver();
        state.model.exiting(&mut state.recorder);
        if status & 0xff == 0 {
            state.model.succeeding(&mut state.recorder);
        }
        state.recorder.flush();
        sanitizers::note(|ledger| ledger.sweep());
        Ok(())
    });
    verdict::print();
    if status & 0xff == 0 && verdict::has_failed() {
        return verdict::FAILURE;
    }
    status
}

fn really_exit(status: c_int) -> ! {
    static EXIT: Next = Next::new(c"_exit");
    // SAFETY: That is `_exit`.
    unsafe { transmute::<usize, extern "C" fn(c_int) -> !>(EXIT.in_libc())(status) }
}

#[no_mangle]
extern "C" fn _exit(status: c_int) -> ! {
    really_exit(judge(status))
}

#[no_mangle]
#[allow(non_snake_case)]
extern "C" fn _Exit(status: c_int) -> ! {
    really_exit(judge(status))
}

/// The process's own handlers run after this, so what they do is not in its status.
#[no_mangle]
extern "C" fn quick_exit(status: c_int) -> ! {
    static EXIT: Next = Next::new(c"quick_exit");
    // SAFETY: That is `quick_exit`, in one of its versions.
    unsafe { transmute::<usize, extern "C" fn(c_int) -> !>(EXIT.in_libc())(judge(status)) }
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    let judged = judge(status);
    // Valgrind would take the memory of a thread that still runs for a possible leak.
    if sanitizers::is(sanitizers::Kind::Valgrind) && state::is_active() {
        state::stop_ticking();
    }
    if judged != status {
        // SAFETY: A null pointer stands for every stream.
        unsafe { sys::fflush(null_mut()) };
        really_exit(judged);
    }
}

/// Exit handlers run in reverse order. This one is added before `main` starts, so it runs after the
/// program's handlers and all destructors.
extern "C" fn add_exit_handler() {
    // SAFETY: The handler is a function of the layer, which is never unloaded.
    unsafe { sys::on_exit(Some(at_exit), null_mut()) };
}

/// The dynamic linker calls this before `main`.
#[used]
#[link_section = ".init_array"]
static CONSTRUCTOR: extern "C" fn() = add_exit_handler;
