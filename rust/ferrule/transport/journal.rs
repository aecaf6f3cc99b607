// SPDX-License-Identifier: GPL-2.0

//! Why requests failed, in words: a tracepoint, and a short log in debugfs.
//!
//! Nothing goes to the kernel log, which any process or peer could then flood.

use super::Cx;
use crate::{counters::Counter, ids::QpNumber, memory::Refusal};
use kernel::{fmt, prelude::*};
use rdma::{
    base::sync::{Bh, SpinLockBh},
    new_spinlock_bh,
    verbs::Status,
};

/// How many entries the log keeps.
const ENTRIES: usize = 64;

#[derive(Clone, Copy)]
pub(super) enum Cause {
    /// The memory subsystem refused an access.
    Refused(Refusal),
    /// Some other rule was broken.
    Rule(&'static str),
    /// A message of so many bytes met a buffer of so many.
    TooLong(u64, u64),
}

#[derive(Clone, Copy)]
pub(super) enum Effect {
    /// The send request with this id completed with this status.
    Send(u64, Status),
    /// The receive request with this id completed with this status.
    Receive(u64, Status),
    /// A peer's request was answered with a NAK.
    Rejected,
    /// A peer's message on an unreliable service was dropped.
    Dropped,
    /// The queue pair failed, through no request.
    Failed,
}

#[derive(Clone, Copy)]
struct Text(Effect, Cause);

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Effect::Send(id, status) => {
                f.write_fmt(fmt!("send {:#x} failed ({})", id, status.describe()))
            }
            Effect::Receive(id, status) => {
                f.write_fmt(fmt!("receive {:#x} failed ({})", id, status.describe()))
            }
            Effect::Rejected => f.write_str("rejected a request of its peer"),
            Effect::Dropped => f.write_str("dropped a message"),
            Effect::Failed => f.write_str("entered the error state"),
        }?;
        match self.1 {
            Cause::Refused(refusal) => f.write_fmt(fmt!(": {}", refusal)),
            Cause::Rule(rule) => write!(f, ": {rule}"),
            Cause::TooLong(len, room) => write!(f, ": {len} bytes do not fit in {room}"),
        }
    }
}

#[derive(Clone, Copy)]
struct Entry {
    time: u64,
    qp: QpNumber,
    text: Text,
}

struct Log {
    entries: KVec<Option<Entry>>,
    /// Where the next entry goes, which is where the oldest is.
    next: usize,
}

#[pin_data]
pub(super) struct Journal {
    #[pin]
    log: SpinLockBh<Log>,
}

impl Journal {
    pub(super) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            log <- {
                let entries = KVec::from_elem(None, ENTRIES, GFP_KERNEL)?;
                new_spinlock_bh!(Log { entries, next: 0 })
            },
        })
    }

    fn add(&self, bh: &Bh, entry: Entry) {
        let log = &mut *self.log.lock(bh);
        if let Some(slot) = log.entries.get_mut(log.next) {
            *slot = Some(entry);
        }
        log.next = (log.next + 1) % ENTRIES;
    }

    /// Prints the entries, oldest first.
    pub(super) fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let oldest = self.log.with(|log| log.next);
        for index in Iterator::chain(oldest..ENTRIES, 0..oldest) {
            let entry = self.log.with(|log| log.entries.get(index).copied());
            if let Some(Entry { time, qp, text }) = entry.flatten() {
                let (seconds, micros) = (time / 1_000_000_000, time / 1000 % 1_000_000);
                f.write_fmt(fmt!(
                    "[{:5}.{:06}] QP {}: {}\n",
                    seconds,
                    micros,
                    qp.0,
                    text
                ))?;
            }
        }
        Ok(())
    }
}

impl Cx<'_> {
    /// Records a failure on this queue pair.
    #[cold]
    pub(super) fn note(&self, effect: Effect, cause: Cause) {
        let (port, qp, text) = (self.port(), self.qp.number(), Text(effect, cause));
        if matches!(cause, Cause::Refused(_)) {
            port.counters.inc(Counter::AccessRefused);
        }
        rdma::verbs::trace_qp_error(&port.name, qp.0, fmt!("{}", text));
        let time = rdma::base::work::now();
        port.journal.add(self.bh, Entry { time, qp, text });
    }
}
