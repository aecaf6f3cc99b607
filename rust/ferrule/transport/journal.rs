// SPDX-License-Identifier: GPL-2.0

//! Why requests failed, in words: a tracepoint, and a short log in debugfs.
//!
//! Nothing goes to the kernel log, which any process or peer could then flood.

use super::Cx;
use crate::{
    counters::Counter,
    ids::QpNumber,
    protocol::{Cause, Effect},
};
use kernel::{fmt, prelude::*, time::Delta};
use rdma::{
    base::sync::{Bh, SpinLockBh},
    new_spinlock_bh,
};

/// How many entries the log keeps.
const ENTRIES: usize = 64;

#[derive(Clone, Copy)]
struct Text {
    effect: Effect,
    cause: Cause,
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.effect {
            Effect::Send { id, status } => {
                f.write_fmt(fmt!("send {:#x} failed ({})", id, status.describe()))
            }
            Effect::Receive { id, status } => {
                f.write_fmt(fmt!("receive {:#x} failed ({})", id, status.describe()))
            }
            Effect::Rejected => f.write_str("rejected a request of its peer"),
            Effect::Dropped => f.write_str("dropped a message"),
            Effect::Failed => f.write_str("entered the error state"),
        }?;
        write!(f, ": {}", self.cause)
    }
}

#[derive(Clone, Copy)]
struct Entry {
    /// Since the machine started.
    time: Delta,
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
                let micros = time.as_micros_ceil();
                let (seconds, micros) = (micros / 1_000_000, micros % 1_000_000);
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
    pub(super) fn journal(&self, effect: Effect, cause: Cause) {
        let (port, qp, text) = (self.port(), self.qp.number(), Text { effect, cause });
        if matches!(cause, Cause::Refused(_)) {
            port.counters.inc(Counter::AccessRefused);
        }
        rdma::verbs::trace_qp_error(&port.name, qp.0, fmt!("{}", text));
        let time = rdma::base::work::uptime();
        port.journal.add(self.bh, Entry { time, qp, text });
    }
}
