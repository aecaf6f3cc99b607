// SPDX-License-Identifier: GPL-2.0

//! Running a helper program that the process does not notice.
//!
//! An ordinary child would send `SIGCHLD`, and the program's own `wait` could collect it. A child
//! with no exit signal does neither, but `execve` resets its exit signal to `SIGCHLD`. So that
//! child does not exec: it spawns the helper, waits, and exits with the helper's status.
//!
//! Sanitizers intercept `clone`, `signal` and `waitpid`, and would blame the process for what the
//! child does in its memory. So this module uses `__clone` and raw system calls.

use crate::{process, sanitizers::valgrind, sys};
use core::{
    ffi::{c_char, c_int, c_long, c_void, CStr},
    ptr::{null, null_mut},
};

const STACK: usize = 256 << 10;
/// The status for a helper that did not run to its end.
const FAILED: c_int = 127;

extern "C" {
    /// glibc's other name for `clone`.
    fn __clone(
        start: unsafe extern "C" fn(*mut c_void) -> c_int,
        stack: *mut c_void,
        flags: c_int,
        argument: *mut c_void,
        ...
    ) -> c_int;
}

fn wait_for(child: c_int) -> c_int {
    let (child, options, mut status) = (c_long::from(child), c_long::from(sys::__WALL), 0 as c_int);
    // SAFETY: `status` is valid for the call.
    let ended =
        unsafe { sys::syscall(sys::SYS_wait4.into(), child, &raw mut status, options, 0u64) };
    let ended = ended == child;
    if ended && status & 0x7f == 0 {
        status >> 8
    } else {
        FAILED
    }
}

/// # Safety
///
/// `arguments` is a list of C strings that ends with a null pointer.
unsafe extern "C" fn start_helper(arguments: *mut c_void) -> c_int {
    // Valgrind turns the clone into a fork, and the copy must not print reports of its own.
    valgrind::silence();
    let arguments = arguments.cast::<*mut c_char>();
    let environment = [
        c"PATH=/usr/local/bin:/usr/bin:/bin".as_ptr().cast_mut(),
        null_mut(),
    ];
    let mut helper = 0;
    // SAFETY: The descriptors and signal handlers are this child's own copies, and by the contract.
    let error = unsafe {
        // With these descriptors open, a peer would see no connection close until the helper ended.
        sys::syscall(sys::SYS_close_range.into(), 3u64, u64::from(u32::MAX), 0u64);
        // Reset `SIGCHLD`. The kernel's `sigaction` is all zero for `SIG_DFL`; its set has 8 bytes.
        let (signal, default) = (u64::from(sys::SIGCHLD), [0u64; 4]);
        sys::syscall(sys::SYS_rt_sigaction.into(), signal, &default, 0u64, 8u64);
        sys::posix_spawn(
            &mut helper,
            *arguments,
            null(),
            null(),
            arguments,
            environment.as_ptr(),
        )
    };
    if error != 0 {
        return FAILED;
    }
    wait_for(helper)
}

/// Runs `program` with one argument, and returns its exit status. It does not allocate.
pub(crate) fn run(program: &CStr, argument: &CStr) -> c_int {
    let mut arguments = [program.as_ptr(), argument.as_ptr(), null()];
    let (rights, kind) = (
        sys::PROT_READ | sys::PROT_WRITE,
        sys::MAP_PRIVATE | sys::MAP_ANONYMOUS,
    );
    // SAFETY: The child runs on a mapping of its own, and `CLONE_VFORK` keeps this thread, whose
    // `arguments` and thread-local storage it uses, asleep until it has ended.
    process::undisturbed(|| unsafe {
        let stack = sys::mmap(null_mut(), STACK, rights as _, kind as _, -1, 0);
        if stack as isize == -1 {
            return FAILED;
        }
        let (top, flags) = (stack.byte_add(STACK), sys::CLONE_VM | sys::CLONE_VFORK);
        let child = __clone(start_helper, top, flags as _, arguments.as_mut_ptr().cast());
        let status = if child < 0 { FAILED } else { wait_for(child) };
        sys::munmap(stack, STACK);
        status
    })
}
