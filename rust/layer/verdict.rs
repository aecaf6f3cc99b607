// SPDX-License-Identifier: GPL-2.0

//! Printing a process's errors, and making it fail.
//!
//! The program `report` names the frames, applies the suppressions and prints. It takes a while, so
//! the layer's own thread runs it and the program goes on; an exit waits for it.

use crate::{
    child,
    process::{
        self,
        files::{self, File},
        lock::Lock,
    },
    run, sys,
};
use core::{
    ffi::c_int,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

/// The exit status of a process that would have succeeded, and has an error.
pub(crate) const FAILURE: c_int = 1;

/// Whether an error has been recorded since `report` last ran.
static UNPRINTED: AtomicBool = AtomicBool::new(false);
/// Whether an error has been recorded that the thread which found it has yet to trap at.
static UNTRAPPED: AtomicBool = AtomicBool::new(false);
static FAILED: AtomicBool = AtomicBool::new(false);
/// Held while `report` runs.
static PRINTING: Lock<()> = Lock::new(());

/// An error is in the records.
pub(crate) fn note_error() {
    UNPRINTED.store(true, Relaxed);
    UNTRAPPED.store(File::open(run::path("trap").c_str()).is_some(), Relaxed);
}

/// The process is to fail, whatever `report` says.
pub(crate) fn fail() {
    FAILED.store(true, Relaxed);
}

/// Whether the process has an error that is not suppressed, or could not record or print one.
pub(crate) fn has_failed() -> bool {
    FAILED.load(Relaxed)
}

/// Prints the errors that have not been printed. Says whether one of them is not suppressed.
pub(crate) fn print() -> bool {
    // A signal handler that exits must find the verdict stored and the lock free.
    process::undisturbed(|| PRINTING.with(|()| report())).unwrap_or(false)
}

/// Runs the program `report` if an error is unprinted, and stores its verdict. The caller holds
/// `PRINTING`.
fn report() -> bool {
    if !UNPRINTED.swap(false, Relaxed) {
        return false;
    }
    let status = child::run(run::path("report").c_str(), run::id().c_str());
    if !matches!(status, 0 | FAILURE) {
        files::complain(format_args!(
            "this process has an error, and cannot print it"
        ));
    }
    if status != 0 {
        fail();
    }
    status != 0
}

/// Stops in the debugger, or ends the process, after an error of the call at hand.
pub(crate) fn trap_if_asked() {
    if UNTRAPPED.load(Relaxed) && UNTRAPPED.swap(false, Relaxed) && process::keeping_errno(print) {
        // SAFETY: It has no preconditions.
        unsafe { sys::raise(sys::SIGTRAP as _) };
    }
}

/// For the layer's thread, whose signals are blocked. It leaves printing to a thread that traps.
pub(crate) fn print_or_trap(found_by_tick: bool) {
    if !UNTRAPPED.load(Relaxed) {
        print();
    } else if found_by_tick && UNTRAPPED.swap(false, Relaxed) && print() {
        let (pid, signal) = (u64::from(process::pid()), u64::from(sys::SIGTRAP));
        // SAFETY: The call takes only numbers.
        unsafe { sys::syscall(sys::SYS_kill.into(), pid, signal) };
    }
}

/// Whether a thread has yet to trap.
pub(crate) fn is_trap_due() -> bool {
    UNTRAPPED.load(Relaxed)
}

/// # Safety
///
/// The process has just been forked.
pub(crate) unsafe fn in_child() {
    for flag in [&UNPRINTED, &UNTRAPPED, &FAILED] {
        flag.store(false, Relaxed);
    }
    // SAFETY: By the contract, and the lock has no value.
    unsafe { PRINTING.reset() };
}
