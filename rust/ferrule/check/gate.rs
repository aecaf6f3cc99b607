// SPDX-License-Identifier: GPL-2.0

//! How far the requester may go in a watched send queue, and in what order.
//!
//! Requests are numbered from 0 in the order of their posts. A request's place in the requester's
//! order is its number, except within a [`Group`]. Both are too wide to wrap.

use super::overtaking::Group;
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
    /// The requests that run out of order. There is one such group at a time.
    pub(super) group: Option<Group>,
    /// The next request that is to fail as it would on a card.
    pub(super) doomed: Option<(u64, BadWqe)>,
}

impl Gate {
    /// The number of the request with this `place`.
    pub(super) fn number(&self, place: u64) -> u64 {
        (self.group.and_then(|group| group.number(place))).unwrap_or(place)
    }

    /// How many requests have given their slots back.
    pub(super) fn released(&self) -> u64 {
        let numbers = self.group.map(|group| group.numbers());
        let unfinished = numbers.filter(|numbers| numbers.contains(&self.finished));
        unfinished.map_or(self.finished, |numbers| numbers.start)
    }

    /// `None` if the request that `ahead` unfinished ones precede must wait. Otherwise, how many
    /// precede it in its queue, and what it is to fail with, if anything.
    pub(super) fn admit(&mut self, ahead: u32) -> Option<(u32, Option<BadWqe>)> {
        let place = Some(self.finished + u64::from(ahead)).filter(|place| *place < self.open)?;
        let number = self.number(place);
        let doomed = self.doomed.take_if(|(doomed, _)| *doomed <= number);
        let failure = doomed.and_then(|(doomed, bad)| (doomed == number).then_some(bad));
        Some(((number - self.released()) as u32, failure))
    }

    /// Counts a request as ended, and returns how many slots that frees.
    pub(super) fn finish(&mut self) -> u64 {
        let before = self.released();
        self.finished += 1;
        self.released() - before
    }

    pub(super) fn open_to(&mut self, place: u64) {
        self.open = self.open.max(place.min(self.seen));
    }

    /// Lets `group` go up to its first READ, unless the requester may have taken some of it.
    pub(super) fn reorder(&mut self, group: Group) {
        if self.open <= group.numbers().start {
            self.group = Some(group);
            self.open_to(group.first_read());
        }
    }

    /// Only the first failure counts, since it flushes the requests behind it.
    pub(super) fn doom(&mut self, number: u64, bad: BadWqe) {
        self.doomed.get_or_insert((number, bad));
    }

    /// The queue has forgotten its requests.
    pub(super) fn clear(&mut self) {
        (self.open, self.finished) = (self.seen, self.seen);
        (self.group, self.doomed) = (None, None);
    }
}
