// SPDX-License-Identifier: GPL-2.0

//! The functions that stand in for those of libibverbs and librdmacm, and for a few of glibc's.
//!
//! An exported function is replaced by defining its name. An inline one calls through a pointer in
//! its context, queue pair or CQ, which is replaced when that object is created.
//!
//! # Safety
//!
//! Each hook has the contract of the function that it stands in for. "The verb's contract" in a
//! `SAFETY` comment means that: the program passes valid objects and attributes, and the library
//! returns valid objects.

mod builder;
mod cm;
mod cm_events;
mod contexts;
mod cursor;
mod device;
mod device_memory;
mod events;
mod exits;
mod frees;
mod memory;
mod originals;
mod polls;
mod ports;
mod posts;
mod queues;
mod waits;
mod xrc;

use crate::{
    faults,
    process::{self, heap},
    recorder::Recorder,
    sanitizers::{self, Call, Ledger},
    state, sys,
};
use check::model::{self, Attempt, Errno, Handle, Model, Observer};
use core::{ffi::c_int, ptr::null_mut};

const EINVAL: c_int = sys::EINVAL as c_int;

/// Calls the library's function that the hook `$name` stands in for. It is as unsafe as that call.
macro_rules! forward {
    (@any $argument:expr) => { _ };
    ($name:ident($($argument:expr),*)) => {{
        use $crate::process::linker::Next;
        static NEXT: Next = Next::new($crate::hooks::c_name(concat!(stringify!($name), "\0")));
        let hook: unsafe extern "C" fn($(forward!(@any $argument)),*) -> _ = $name;
        $crate::hooks::typed_as(hook, NEXT.verb())($($argument),*)
    }};
}
use forward;

const fn c_name(text: &'static str) -> &'static core::ffi::CStr {
    match core::ffi::CStr::from_bytes_until_nul(text.as_bytes()) {
        Ok(name) => name,
        Err(_) => c"",
    }
}

/// # Safety
///
/// `F` is a function pointer, and `address` is that of a function of its type.
unsafe fn typed_as<F>(_: F, address: usize) -> F {
    // SAFETY: By the contract.
    unsafe { core::mem::transmute_copy(&address) }
}

fn handle<T>(object: *const T) -> Handle {
    Handle(object as u64)
}

fn optional<T>(object: *const T) -> Option<Handle> {
    (!object.is_null()).then_some(handle(object))
}

/// The errno of a failed verb. Verbs return an errno, a negated errno, or -1 with `errno` set.
fn failure(result: c_int) -> Errno {
    Errno(if result == -1 {
        process::errno()
    } else {
        result.saturating_abs()
    })
}

/// Whether `verb` may be called on these objects. If not, it is to fail with `EINVAL`.
fn usable(verb: &str, objects: &[Option<Handle>]) -> bool {
    let all_there = state::note(|model, recorder| {
        objects
            .iter()
            .flatten()
            .all(|object| model.using(recorder, verb, *object))
    });
    if all_there == Some(false) {
        process::set_errno(EINVAL);
    }
    all_there != Some(false)
}

/// As [`usable`], for the one object that `verb` cannot do without.
fn present<T>(verb: &str, object: *const T) -> bool {
    if !object.is_null() {
        return usable(verb, &[optional(object)]);
    }
    state::note(|model, recorder| model.lacking(recorder, verb));
    process::set_errno(EINVAL);
    false
}

/// Has `call` apply `verb` to `object`, unless that is gone, and reports a failure.
fn apply<T>(verb: &str, object: *const T, call: impl FnOnce() -> c_int) -> c_int {
    if !present(verb, object) {
        return EINVAL;
    }
    let result = call();
    if result != 0 {
        refused(verb, None, Attempt::Other, failure(result));
    }
    result
}

fn refused(verb: &str, context: Option<Handle>, attempt: Attempt, errno: Errno) {
    state::note(|model, recorder| model.refused(recorder, verb, context, attempt, errno));
}

/// Runs `work` on the sanitizers' ledger of the bytes that the device owns, with the current call
/// stack. Tell the model of the call first. Without a sanitizer it does nothing.
#[inline]
fn tell_ledger(
    model: &Model,
    recorder: &mut Recorder,
    work: impl FnOnce(&mut Ledger, Call<'_>) -> model::Result,
) {
    if sanitizers::is_on() {
        let stack = recorder.stack();
        let stack = recorder.stacks.calls(stack);
        sanitizers::with_ledger(|ledger| work(ledger, Call { model, stack }));
    }
}

/// A verb that creates an object.
struct Creation<'a> {
    verb: &'a str,
    /// The objects that it is given. The first is its context, or its PD.
    uses: &'a [Option<Handle>],
    attempt: Attempt,
}

impl Creation<'_> {
    /// Calls `create` unless an object is gone, and reports a failure.
    fn run<T>(&self, create: impl FnOnce() -> *mut T) -> *mut T {
        if self.uses.first() == Some(&None) {
            present(self.verb, null_mut::<T>());
            return null_mut();
        }
        if !usable(self.verb, self.uses) {
            return null_mut();
        }
        state::note(|model, recorder| model.combining(recorder, self.verb, self.uses));
        let object = if faults::creation_fails(self.verb) {
            null_mut()
        } else {
            create()
        };
        if object.is_null() {
            let (owner, errno) = (
                self.uses.first().copied().flatten(),
                Errno(process::errno()),
            );
            refused(self.verb, owner, self.attempt, errno);
        }
        object
    }
}

/// Has `call` destroy `object`, which the library keeps in the allocation at `block`.
fn destroy_in(
    verb: &'static str,
    object: Handle,
    block: usize,
    call: impl FnOnce() -> c_int,
) -> c_int {
    let may = state::tell(|state| {
        if object == Handle(0) {
            state.model.lacking(&mut state.recorder, verb);
            return Ok(false);
        }
        state.hear_driver();
        state.model.destroying(&mut state.recorder, verb, object)
    });
    if may == Some(false) {
        process::set_errno(EINVAL);
        return EINVAL;
    }
    let (result, memory) = heap::holding(block, call);
    let errno = failure(result);
    state::tell(|state| {
        if result != 0 {
            state
                .model
                .not_destroyed(&mut state.recorder, verb, object, errno);
            return Ok(());
        }
        state.model.destroyed(&mut state.recorder, object)?;
        state.hear_driver();
        sanitizers::note(|ledger| ledger.destroyed(object));
        state.bury(object, memory);
        Ok(())
    });
    result
}

/// Has `call` destroy `object`, which is at the start of its allocation.
fn destroy<T>(verb: &'static str, object: *mut T, call: impl FnOnce() -> c_int) -> c_int {
    destroy_in(verb, handle(object), object as usize, call)
}
