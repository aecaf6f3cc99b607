// SPDX-License-Identifier: GPL-2.0

//! What the model keeps of one queue pair's outstanding send requests.

use super::{
    store::{Few, Queue},
    Handle, Kind, Opcode, Sge, Stack,
};

/// A recorded request, with which it is taken back if the provider refuses it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub struct Ticket(pub(super) u64);

impl Ticket {
    /// That of the request which was recorded `count` requests later on the same queue pair.
    pub fn after(self, count: usize) -> Self {
        Self(self.0 + count as u64)
    }
}

/// An outstanding request.
pub(super) struct Posted {
    pub(super) ticket: Ticket,
    pub(super) id: u64,
    pub(super) stack: Stack,
    pub(super) signaled: bool,
    pub(super) opcode: Opcode,
    /// Its first SGE, unless it is inline.
    pub(super) bytes: Option<Sge>,
    /// An SGE that had no known region.
    pub(super) keyless: Option<Sge>,
    pub(super) names: Few<Handle>,
    /// An object of its own that has been destroyed, and where, until that is reported.
    pub(super) released: Option<(Kind, Stack)>,
    /// The process's address of its first SGE, if the device reads that.
    pub(super) source: Option<u64>,
    pub(super) tick: u64,
}

pub(super) struct Sends {
    pub(super) queue: Queue<Posted>,
    /// Whether every completion is seen, without which nothing is known to be outstanding.
    pub(super) tracked: bool,
    /// Whether the model must refuse what exceeds `max_send_wr`, because the device would not.
    pub(super) enforced: bool,
    pub(super) next: u64,
    /// Whether any request has been signalled.
    pub(super) signals: bool,
    /// The latest request with a fence.
    pub(super) fence: Ticket,
    /// The first request that was posted after the latest receive completion.
    pub(super) after_reply: Ticket,
    /// The `wr_id`, bytes and post of a refused request, until the next post or poll.
    pub(super) refused: Option<(u64, Option<Sge>, Stack, u64)>,
}

impl Sends {
    pub(super) fn new(tracked: bool, enforced: bool) -> Self {
        Self {
            queue: Queue::default(),
            tracked,
            enforced,
            next: 0,
            signals: false,
            fence: Ticket(0),
            after_reply: Ticket(0),
            refused: None,
        }
    }

    pub(super) fn lose_track(&mut self) {
        (self.queue, self.tracked) = (Queue::default(), false);
    }

    pub(super) fn note_reply(&mut self) {
        self.after_reply = Ticket(self.next);
    }
}
