// SPDX-License-Identifier: GPL-2.0

//! Makes the device's reads and writes count for AddressSanitizer, ThreadSanitizer and Valgrind.
//!
//! The hooks tell the `ledger` of each post, completion and region, just after they have told the
//! model. It knows which bytes the device owns, and drives the process's `tool`, which prints its
//! own reports. In a process without a tool, each such call costs one load.
//!
//! The ledger has a lock of its own, which is taken after the state's. The runtimes call it from
//! `free`, where a thread may hold the dynamic linker's lock, which the state's holder may need.

mod address;
mod ledger;
mod loans;
mod regions;
mod thread;
mod tool;
pub(crate) mod valgrind;

pub(crate) use ledger::{Arrival, Call, Ledger};
pub(crate) use regions::Registration;

use crate::{
    process::{self, lock::Lock, symbols::Symbols},
    unwind::{self, Unwinder},
};
use alloc::boxed::Box;
use check::model::{Extent, Result};
use core::{
    ffi::{c_char, c_int},
    sync::atomic::{
        AtomicBool, AtomicU8, AtomicUsize,
        Ordering::{Acquire, Relaxed, Release},
    },
};
use tool::Tool;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Address = 1,
    Thread,
    Valgrind,
}

/// The process's [`Kind`], or 0.
static KIND: AtomicU8 = AtomicU8::new(0);
pub(crate) static LEDGER: Lock<Option<Ledger>> = Lock::new(None);
/// A copy of [`Ledger::follows_allocations`], with which most allocations need no lock.
static FOLLOWS_ALLOCATIONS: AtomicBool = AtomicBool::new(false);

/// `__sanitizer_get_ownership` and `__sanitizer_get_allocated_size`.
static IS_BLOCK: Function = Function::new();
static BLOCK_SIZE: Function = Function::new();

/// A function of a runtime that is needed outside the ledger's lock.
struct Function(AtomicUsize);

impl Function {
    const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    fn set(&self, address: usize) {
        self.0.store(address, Release);
    }

    /// # Safety
    ///
    /// It has been set, and `F` is the type of a pointer to it.
    unsafe fn get<F>(&self) -> F {
        // SAFETY: By the contract.
        unsafe { core::mem::transmute_copy(&self.0.load(Acquire)) }
    }
}

pub(crate) fn is_on() -> bool {
    KIND.load(Acquire) != 0
}

pub(crate) fn is(kind: Kind) -> bool {
    KIND.load(Acquire) == kind as u8
}

#[cold]
fn ignore(begins: bool) {
    if is(Kind::Thread) {
        thread::ignore(begins);
    } else if is(Kind::Valgrind) {
        valgrind::ignore(begins);
    }
}

/// Runs `work`, which is the layer's own, where the tool reports nothing. ThreadSanitizer does not see
/// the layer's locks, and Valgrind would object to members that a program need not initialise.
pub(crate) fn unseen<T>(work: impl FnOnce() -> T) -> T {
    let is_on = is_on();
    if is_on {
        ignore(true);
    }
    let result = work();
    if is_on {
        ignore(false);
    }
    result
}

/// Gives the ledger the events of `work`, if there is a tool. The caller is within one [`unseen`].
pub(crate) fn with_ledger(work: impl FnOnce(&mut Ledger) -> Result) {
    if !is_on() {
        return;
    }
    LEDGER.with(|slot| {
        let Some(ledger) = slot else {
            return;
        };
        if work(ledger).is_err() {
            ledger.forget_all();
        }
        FOLLOWS_ALLOCATIONS.store(ledger.follows_allocations(), Relaxed);
    });
}

/// As [`with_ledger`], for events that cannot fail.
pub(crate) fn note(work: impl FnOnce(&mut Ledger)) {
    with_ledger(|ledger| {
        work(ledger);
        Ok(())
    });
}

extern "C" fn after_malloc(block: u64, size: u64) {
    if FOLLOWS_ALLOCATIONS.load(Relaxed) {
        unseen(|| note(|ledger| ledger.allocated(Extent::new(block, size))));
    }
}

extern "C" fn before_free(block: u64) {
    let bottom = unwind::stack_pointer();
    // SAFETY: Those are the functions' types. The runtime has yet to take the block, and only if it
    // is a live one is its size asked for.
    process::keeping_errno(|| unsafe {
        if IS_BLOCK.get::<extern "C" fn(u64) -> c_int>()(block) != 0 {
            let size = BLOCK_SIZE.get::<extern "C" fn(u64) -> u64>()(block);
            unseen(|| with_ledger(|ledger| ledger.freeing(Extent::new(block, size), bottom)));
        }
    });
}

fn follow_heap(symbols: &Symbols) -> Option<()> {
    type Install = unsafe extern "C" fn(extern "C" fn(u64, u64), extern "C" fn(u64)) -> c_int;
    // SAFETY: The types are those of <sanitizer/allocator_interface.h>.
    unsafe {
        IS_BLOCK.set(symbols.function(c"__sanitizer_get_ownership")?);
        BLOCK_SIZE.set(symbols.function(c"__sanitizer_get_allocated_size")?);
        let install: Install = symbols.function(c"__sanitizer_install_malloc_and_free_hooks")?;
        (install(after_malloc, before_free) != 0).then_some(())
    }
}

fn find_tool() -> Option<(Kind, Box<dyn Tool>)> {
    if let Some(tool) = valgrind::Memcheck::find() {
        return Some((Kind::Valgrind, Box::new(tool)));
    }
    let symbols = Symbols::new();
    let found: (Kind, Box<dyn Tool>) = match address::AddressSanitizer::find(&symbols) {
        Some(tool) => (Kind::Address, Box::new(tool)),
        None => (
            Kind::Thread,
            Box::new(thread::ThreadSanitizer::find(&symbols)?),
        ),
    };
    follow_heap(&symbols)?;
    Some(found)
}

/// Looks for a tool, once. This calls the dynamic linker, so no lock of the layer's may be held.
pub(crate) fn start(unwinder: Option<Unwinder>) {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if STARTED.swap(true, Relaxed) {
        return;
    }
    if let Some((kind, tool)) = find_tool() {
        LEDGER.with(|ledger| *ledger = Some(Ledger::new(tool, unwinder)));
        KIND.store(kind as u8, Release);
    }
}

/// AddressSanitizer would refuse to start, because its library does not come first.
#[no_mangle]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

/// ThreadSanitizer would end a child that starts a thread, because the parent had the layer's.
#[no_mangle]
extern "C" fn __tsan_default_options() -> *const c_char {
    c"die_after_fork=0".as_ptr()
}
