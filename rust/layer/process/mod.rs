// SPDX-License-Identifier: GPL-2.0

//! What the layer needs of glibc, the dynamic linker and the kernel.

pub(crate) mod files;
pub(crate) mod futex;
pub(crate) mod heap;
pub(crate) mod linker;
pub(crate) mod lock;
pub(crate) mod symbols;

use crate::sys;
use core::{ffi::c_int, ffi::CStr, ptr::null_mut};

pub(crate) fn errno() -> c_int {
    // SAFETY: The pointer is to this thread's `errno`.
    unsafe { *sys::__errno_location() }
}

pub(crate) fn set_errno(value: c_int) {
    // SAFETY: The pointer is to this thread's `errno`.
    unsafe { *sys::__errno_location() = value }
}

/// Runs `work`, and leaves `errno` as the program had it.
pub(crate) fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: The pointer is to this thread's `errno`.
    unsafe {
        let errno = sys::__errno_location();
        let saved = errno.read();
        let result = work();
        errno.write(saved);
        result
    }
}

pub(crate) fn pid() -> u32 {
    // SAFETY: The call takes no arguments.
    unsafe { sys::syscall(sys::SYS_getpid.into()) as u32 }
}

/// A number for the calling thread: its CPU clock, which glibc knows without a system call.
pub(crate) fn thread_id() -> u64 {
    let mut clock = 0;
    // SAFETY: The thread is this one, and `clock` is valid for the call.
    unsafe { sys::pthread_getcpuclockid(sys::pthread_self(), &mut clock) };
    clock as u64
}

/// Whether the thread with this [`thread_id`] still runs. Its clock ends with it.
pub(crate) fn is_thread(id: u64) -> bool {
    let mut time = sys::timespec::default();
    // SAFETY: `time` is valid for the call.
    unsafe { sys::clock_gettime(id as _, &mut time) == 0 }
}

/// The name of the calling thread, with zeros after it.
pub(crate) fn name() -> [u8; 16] {
    let mut name = [0; 16];
    // SAFETY: The call fills at most 16 bytes.
    unsafe {
        sys::syscall(
            sys::SYS_prctl.into(),
            u64::from(sys::PR_GET_NAME),
            name.as_mut_ptr(),
        )
    };
    name
}

/// Fills `room` with the bytes at `address`, unless some of them are not mapped.
pub(crate) fn copy_own_memory(address: u64, room: &mut [u8]) -> Option<&[u8]> {
    let length = room.len() as u64;
    // Each is an `iovec`.
    let (to, from) = ([room.as_mut_ptr() as u64, length], [address, length]);
    let (call, pid) = (sys::SYS_process_vm_readv.into(), u64::from(pid()));
    // SAFETY: The call fills only `room`.
    let copied = unsafe { sys::syscall(call, pid, &to, 1u64, &from, 1u64, 0u64) };
    (copied as u64 == length).then_some(room)
}

/// The bytes before the first zero.
pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes)
}

/// Nanoseconds since the boot.
pub(crate) fn now() -> u64 {
    let mut time = sys::timespec::default();
    // SAFETY: `time` is valid for the call.
    unsafe { sys::clock_gettime(sys::CLOCK_MONOTONIC as _, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Shows `look` the value of an environment variable.
pub(crate) fn variable<T>(name: &CStr, look: impl FnOnce(Option<&[u8]>) -> T) -> T {
    // SAFETY: `name` is a C string.
    let value = unsafe { sys::getenv(name.as_ptr()) };
    if value.is_null() {
        return look(None);
    }
    // SAFETY: The environment holds C strings, and glibc never frees one.
    look(Some(unsafe { CStr::from_ptr(value) }.to_bytes()))
}

/// Runs `work` where neither a signal nor `pthread_cancel` can interrupt it.
pub(crate) fn undisturbed<T>(work: impl FnOnce() -> T) -> T {
    /// `PTHREAD_CANCEL_DISABLE`.
    const DISABLE: c_int = 1;

    let (mut all, mut signals, mut cancelling) = (Default::default(), Default::default(), 0);
    // SAFETY: The pointers are to local variables.
    unsafe {
        sys::sigfillset(&mut all);
        sys::pthread_sigmask(sys::SIG_SETMASK as _, &all, &mut signals);
        sys::pthread_setcancelstate(DISABLE, &mut cancelling);
    }
    let result = work();
    // SAFETY: This restores what was saved above.
    unsafe {
        sys::pthread_setcancelstate(cancelling, null_mut());
        sys::pthread_sigmask(sys::SIG_SETMASK as _, &signals, null_mut());
    }
    result
}
