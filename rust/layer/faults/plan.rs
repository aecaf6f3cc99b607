// SPDX-License-Identifier: GPL-2.0

//! What the command asks for in the file `fault`: `learn`, or a kind, a point's id in hexadecimal,
//! and which of the processes that come to that point is meant, from 1.

use crate::{process::files, run};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What can be made to fail.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// The call returns an error.
    Verb,
    /// No route leads to the address that the call resolves.
    Address,
    /// The connection is refused, or stops carrying packets.
    Connection,
    /// The queue pair's next request fails.
    Request,
    /// The process is killed, which its peers must survive.
    Peer,
    Port,
    Device,
}

const KINDS: [(Kind, &str); 7] = [
    (Kind::Verb, "verb"),
    (Kind::Address, "address"),
    (Kind::Connection, "connection"),
    (Kind::Request, "request"),
    (Kind::Peer, "peer"),
    (Kind::Port, "port"),
    (Kind::Device, "device"),
];

impl Kind {
    pub(super) fn name(self) -> &'static str {
        let entry = KINDS.iter().find(|(kind, _)| *kind == self);
        entry.map_or("", |(_, name)| name)
    }
}

pub(super) struct Fault {
    pub(super) kind: Kind,
    pub(super) point: u32,
    pub(super) arrival: u8,
}

pub(super) enum Plan {
    Learn,
    Strike(Fault),
}

const OFF: u64 = 0;
const UNREAD: u64 = 1;
const LEARN: u64 = 2;

/// One of those three, or a fault: from the top, its point, its arrival and its index in `KINDS`.
/// It is one word so that it needs no lock, which a signal handler or a fork could find taken.
static PLAN: AtomicU64 = AtomicU64::new(UNREAD);

/// False once it is known that nothing is asked for.
#[inline]
pub(super) fn is_on() -> bool {
    PLAN.load(Relaxed) != OFF
}

fn parse(text: &[u8]) -> Option<u64> {
    let mut words = core::str::from_utf8(text).ok()?.split_ascii_whitespace();
    let first = words.next()?;
    if first == "learn" {
        return Some(LEARN);
    }
    let kind = KINDS.iter().position(|(_, name)| *name == first)?;
    let point = u32::from_str_radix(words.next()?, 16).ok()?;
    let arrival: core::num::NonZeroU8 = words.next()?.parse().ok()?;
    Some(u64::from(point) << 16 | u64::from(arrival.get()) << 8 | kind as u64)
}

/// The plan, if there is one. The file is read the first time.
pub(super) fn read() -> Option<Plan> {
    if PLAN.load(Relaxed) == UNREAD {
        let (path, mut room) = (run::path("fault"), [0; 64]);
        let plan = parse(files::read(path.c_str(), &mut room));
        PLAN.store(plan.unwrap_or(OFF), Relaxed);
    }
    match PLAN.load(Relaxed) {
        OFF => None,
        LEARN => Some(Plan::Learn),
        word => Some(Plan::Strike(Fault {
            kind: KINDS.get(usize::from(word as u8))?.0,
            point: (word >> 16) as u32,
            arrival: (word >> 8) as u8,
        })),
    }
}
