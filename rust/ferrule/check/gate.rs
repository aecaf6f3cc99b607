// SPDX-License-Identifier: GPL-2.0

//! How far the requester may go in a watched send queue.
//!
//! Requests are numbered from 0 in the order of their posts. The numbers are too wide to wrap.

use crate::queue::BadWqe;

/// Always, `finished <= open <= seen`.
#[derive(Clone, Copy, Default)]
pub(super) struct Gate {
    /// How many requests the watch has read from the queue.
    pub(super) seen: u64,
    /// How many of them the requester may take.
    pub(super) open: u64,
    /// How many the requester has ended.
    pub(super) finished: u64,
    /// The next request that is to fail as it would on a card.
    doomed: Option<(u64, BadWqe)>,
}

impl Gate {
    /// `None` if the request that `ahead` unfinished ones precede must wait, or else what it is to
    /// fail with, if anything.
    pub(super) fn admit(&mut self, ahead: u32) -> Option<Option<BadWqe>> {
        let number = Some(self.finished + u64::from(ahead)).filter(|number| *number < self.open)?;
        let doomed = self.doomed.take_if(|(doomed, _)| *doomed <= number);
        Some(doomed.and_then(|(doomed, bad)| (doomed == number).then_some(bad)))
    }

    pub(super) fn open_to(&mut self, number: u64) {
        self.open = self.open.max(number.min(self.seen));
    }

    /// Only the first failure counts, since it flushes the requests behind it.
    pub(super) fn doom(&mut self, number: u64, bad: BadWqe) {
        self.doomed.get_or_insert((number, bad));
    }

    /// The queue has forgotten its requests.
    pub(super) fn clear(&mut self) {
        (self.open, self.finished, self.doomed) = (self.seen, self.seen, None);
    }
}
