// SPDX-License-Identifier: GPL-2.0

//! What the model keeps of one queue pair's outstanding send requests.

use super::{
    store::{Few, Queue},
    Handle, Kind, Opcode, Sge, Stack,
};

/// A request's sequence number on its queue pair, used to withdraw it if the provider refuses it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub struct Ticket(pub(super) u64);

impl Ticket {
    /// The ticket of the request that was recorded `count` requests after this one.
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
    /// Its first SGE, if the device reads or fills it: not for inline data or a bind.
    pub(super) bytes: Option<Sge>,
    /// An SGE that had no known region.
    pub(super) keyless: Option<Sge>,
    /// The regions, window and address handle that it uses.
    pub(super) names: Few<Handle>,
    /// The kind of an object that was destroyed while the request used it, and the call stack that
    /// destroyed it. The driver's finding of that release clears it, so that it is reported once.
    pub(super) released: Option<(Kind, Stack)>,
    /// The process's address of its first SGE, if the device reads that.
    pub(super) source: Option<u64>,
    pub(super) tick: u64,
}

pub(super) struct Sends {
    pub(super) queue: Queue<Posted>,
    /// Whether the model sees every completion. If not, `queue` stays empty.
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
    /// The last refused request: its `wr_id`, first SGE and call stack, and how often the send CQ
    /// had been polled by then. The next post takes it, to see whether the program noticed.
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
