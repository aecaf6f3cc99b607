// SPDX-License-Identifier: GPL-2.0

//! All that the layer knows of its process, under one lock.
//!
//! The lock is never held while a provider runs: between `ibv_wr_start` and `ibv_wr_complete` a
//! thread holds the provider's lock, and then takes this one.

use crate::{
    driver::Driver,
    process::{self, heap::Held, linker, lock::Lock},
    recorder::Recorder,
    sanitizers::{self, Kind, Ledger},
    stacks::Stacks,
    sys, ticker,
    unwind::Unwinder,
    verdict,
};
use alloc::collections::VecDeque;
use check::model::{self, Handle, Model};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

/// How many destroyed objects keep their memory, so that a later use of one is reported.
const QUARANTINE: usize = 1024;

pub(crate) struct State {
    pub(crate) model: Model,
    pub(crate) recorder: Recorder,
    pub(crate) driver: Driver,
    quarantine: VecDeque<(Handle, Held)>,
    /// Whether the process has LeakSanitizer.
    finds_leaks: bool,
    /// Whether the `ticker` has been started, or is not to be.
    ticker_tried: bool,
}

static STATE: Lock<Option<State>> = Lock::new(None);
/// The process that `STATE` is of, or 0 before the first verb. A child of `vfork` shares it.
static OWNER: AtomicU32 = AtomicU32::new(0);
/// Whether the model has missed an event, after which its findings could be false.
static BLIND: AtomicBool = AtomicBool::new(false);
/// How often the model has been fed, but for each [`glance`]. It changes only under the lock.
static GENERATION: AtomicU64 = AtomicU64::new(0);
/// Whether the thread that forks has taken the state's lock for that, and the ledger's.
static LOCKED_FOR_FORK: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

impl State {
    fn new(unwinder: Option<Unwinder>, finds_leaks: bool) -> Self {
        // SAFETY: The handlers are functions of the layer, which is never unloaded.
        unsafe { sys::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
        OWNER.store(process::pid(), Relaxed);
        Self {
            model: Model::default(),
            recorder: Recorder::new(Stacks::new(unwinder)),
            driver: Driver::default(),
            quarantine: VecDeque::new(),
            finds_leaks,
            ticker_tried: false,
        }
    }

    /// Tells the model what the driver has found since the last time.
    pub(crate) fn hear_driver(&mut self) {
        self.driver.pass_on(&mut self.model, &mut self.recorder);
    }

    /// An object has been destroyed. The model remembers it for as long as its memory is held.
    pub(crate) fn bury(&mut self, handle: Handle, memory: Option<Held>) {
        match memory {
            // LeakSanitizer would take the memory for a leak. AddressSanitizer, which includes it,
            // reports more uses of freed memory than the layer can.
            Some(memory) if !self.finds_leaks && self.quarantine.try_reserve(1).is_ok() => {
                self.quarantine.push_back((handle, memory));
            }
            _ => self.model.forget(handle),
        }
        if self.quarantine.len() > QUARANTINE {
            if let Some((oldest, _memory)) = self.quarantine.pop_front() {
                self.model.forget(oldest);
            }
        }
    }
}

/// Whether this process, and not just its parent, has the state.
pub(crate) fn is_active() -> bool {
    let owner = OWNER.load(Relaxed);
    owner != 0 && owner == process::pid()
}

/// Runs `work` on the state, if there is any and this thread is not using it already.
pub(crate) fn inspect<T>(work: impl FnOnce(&mut State) -> T) -> Option<T> {
    process::keeping_errno(|| sanitizers::unseen(|| STATE.with(|state| state.as_mut().map(work)))?)
}

/// A number that stays the same for as long as the model hears of nothing but empty polls.
pub(crate) fn generation() -> u64 {
    GENERATION.load(Relaxed)
}

fn next_generation() {
    GENERATION.store(generation() + 1, Relaxed);
}

/// Gives the model the events of `work`, and returns `None` if it is no longer fed.
fn feed_quietly<T>(work: impl FnOnce(&mut State) -> model::Result<T>) -> Option<T> {
    let fed = inspect(|state| {
        if BLIND.load(Relaxed) {
            state
                .recorder
                .lose("a signal handler called a verb during another");
            sanitizers::note(Ledger::forget_all);
            return None;
        }
        state.recorder.next_call();
        let result = work(state).ok();
        if result.is_none() {
            state.recorder.lose("the checker ran out of memory");
            sanitizers::note(Ledger::forget_all);
            BLIND.store(true, Relaxed);
        }
        result
    });
    fed.flatten()
}

/// Gives the model events that are not calls of the program's: a tick, or the exit.
pub(crate) fn feed<T>(work: impl FnOnce(&mut State) -> model::Result<T>) -> Option<T> {
    feed_quietly(|state| {
        next_generation();
        work(state)
    })
}

/// Lets the model's time pass, so that a program that hangs gets its findings too, and prints them.
fn tick() {
    let found = feed(|state| {
        let due = verdict::is_trap_due();
        state.hear_driver();
        state.model.tick(&mut state.recorder);
        state.recorder.flush();
        sanitizers::note(|ledger| ledger.sweep());
        Ok(!due && verdict::is_trap_due())
    });
    verdict::print_or_trap(found == Some(true));
}

/// Ends the ticks, unless the caller has interrupted a verb, for whose lock one may be waiting.
pub(crate) fn stop_ticking() {
    if inspect(|_| ()).is_some() {
        ticker::stop();
    }
}

/// The process's first verb has been called.
#[cold]
fn start() {
    process::keeping_errno(|| {
        let unwinder = Unwinder::load();
        let finds_leaks = linker::exported(c"__lsan_do_leak_check") != 0;
        sanitizers::start(unwinder);
        sanitizers::unseen(|| {
            STATE.with(|state| _ = state.get_or_insert_with(|| State::new(unwinder, finds_leaks)))
        });
    });
}

/// As [`tell`], for the events of a poll that finds nothing. It leaves the [`generation`] as it is.
pub(crate) fn glance<T>(work: impl FnOnce(&mut State) -> model::Result<T>) -> Option<T> {
    if OWNER.load(Relaxed) == 0 {
        start();
    }
    let result = feed_quietly(|state| {
        if !core::mem::replace(&mut state.ticker_tried, true) && !ticker::start(tick) {
            state
                .recorder
                .lose("the checker could not start its thread");
        }
        work(state)
    });
    match result {
        Some(_) => verdict::trap_if_asked(),
        None => BLIND.store(true, Relaxed),
    }
    result
}

/// Gives the model the events of a call of the program's. Returns `None` if it is no longer fed.
pub(crate) fn tell<T>(work: impl FnOnce(&mut State) -> model::Result<T>) -> Option<T> {
    glance(|state| {
        next_generation();
        work(state)
    })
}

/// As [`tell`], for events that cannot fail.
pub(crate) fn note<T>(work: impl FnOnce(&mut Model, &mut Recorder) -> T) -> Option<T> {
    tell(|state| Ok(work(&mut state.model, &mut state.recorder)))
}

/// As [`tell`], for events that need only the model.
pub(crate) fn record<T>(
    work: impl FnOnce(&mut Model, &mut Recorder) -> model::Result<T>,
) -> Option<T> {
    tell(|state| work(&mut state.model, &mut state.recorder))
}

extern "C" fn before_fork() {
    LOCKED_FOR_FORK[0].store(STATE.acquire(), Relaxed);
    LOCKED_FOR_FORK[1].store(sanitizers::LEDGER.acquire(), Relaxed);
}

/// # Safety
///
/// This thread, or the one that it is the child of, has run [`before_fork`].
unsafe fn unlock_after_fork() {
    let [state, ledger] = LOCKED_FOR_FORK.each_ref().map(|it| it.load(Relaxed));
    // SAFETY: By the contract.
    unsafe {
        if ledger {
            sanitizers::LEDGER.release();
        }
        if state {
            STATE.release();
        }
    }
}

extern "C" fn in_parent() {
    // SAFETY: `before_fork` has run in this thread.
    unsafe { unlock_after_fork() };
}

extern "C" fn in_child() {
    // SAFETY: `before_fork` has run in the parent, and this process has one thread.
    unsafe {
        verdict::in_child();
        unlock_after_fork();
    }
    ticker::forked();
    OWNER.store(process::pid(), Relaxed);
    inspect(|state| {
        next_generation();
        state.model.forked();
        state.recorder.forked();
        state.driver.forked();
        sanitizers::note(Ledger::forget_all);
        // ThreadSanitizer ends a child that starts a thread, if the parent had more than one.
        state.ticker_tried = sanitizers::is(Kind::Thread);
    });
}
