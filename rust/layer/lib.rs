// SPDX-License-Identifier: GPL-2.0

//! `libferrule-check.so`: the layer that is preloaded into a program under test.
//!
//! `hooks` stands in for the functions of libibverbs and librdmacm, and for `free` and the exits.
//! It turns each call into events of the `check` crate's model. `recorder` appends the findings to
//! a file at once, and `verdict` has the errors printed and says whether the process is to fail.
//! `sanitizers` tells the process's sanitizer, if it has one, what the device reads and writes.
//!
//! The library may be loaded into every process of a system, so it does nothing until a verb is
//! called. It links only with glibc, of which it needs 2.34, and loads libgcc for its unwinder.
//!
//! The directory that it is loaded from is that of one run, and has:
//!
//! - `records`, to which every process appends;
//! - `report`, a program that prints the errors of one process, and fails if there are any;
//! - `trap`, if a process is to raise `SIGTRAP` at an error;
//! - the files of `faults`, if a call is to fail.

#![no_std]

extern crate alloc;

mod child;
mod driver;
mod faults;
mod hooks;
mod json;
mod process;
mod recorder;
mod run;
mod sanitizers;
mod stacks;
mod state;
mod ticker;
mod unwind;
mod verdict;

#[allow(
    warnings,
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    missing_docs
)]
mod sys {
    include!(env!("LAYER_BINDINGS"));
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    process::files::complain(format_args!("a bug in the checker: {info}"));
    // SAFETY: It has no preconditions.
    unsafe { sys::abort() }
}
