// SPDX-License-Identifier: GPL-2.0

//! SENDs and WRITEs that overtake earlier READs of their queue, as they may without a fence.
//!
//! The requester is handed such a group in another order, READs last, and knows nothing of it. The
//! group keeps its slots until all of it has ended, and its completions come in the posted order.

use super::posts::Posts;
use crate::{queue::Action, wire::Extra};
use core::ops::Range;

/// The most requests in one group.
pub(super) const MAX_GROUP: usize = 16;

/// Consecutive requests, of which the first is a READ and the last is not.
#[derive(Clone, Copy)]
pub(super) struct Group {
    start: u64,
    len: u32,
    /// A bit for each request that is a READ.
    reads: u16,
}

impl Group {
    /// The longest group that the requests with `numbers` begin with.
    ///
    /// No card has more than `max_reads` READs out when a later request starts. A request that
    /// waited for a receive would hold up READs that a card completes, so at most `receives` that
    /// need one may pass. One that already has a finding passes anyway.
    pub(super) fn find(
        posts: &Posts,
        numbers: Range<u64>,
        max_reads: u8,
        mut receives: u64,
    ) -> Option<Self> {
        let (start, mut reads, mut found) = (numbers.start, 0u16, None);
        let records = numbers.take(MAX_GROUP).map_while(|at| posts.get(at));
        for (index, (record, _)) in (0..).zip(records) {
            match record.request.action {
                _ if record.request.fence => break,
                Action::Read(_) if reads.count_ones() < max_reads.into() => {
                    reads |= 1 << index;
                    continue;
                }
                _ if reads == 0 => break,
                Action::Write(_, Extra::None) => {}
                Action::Write(..) | Action::Send(Extra::None | Extra::Immediate(_))
                    if receives != 0 || record.lacks_fence =>
                {
                    receives = receives.saturating_sub(1)
                }
                _ => break,
            }
            let len = index + 1;
            found = Some(Self { start, len, reads });
        }
        found
    }

    pub(super) fn numbers(&self) -> Range<u64> {
        self.start..self.start + u64::from(self.len)
    }

    /// The place, in the requester's order, of the first READ.
    pub(super) fn first_read(&self) -> u64 {
        self.numbers().end - u64::from(self.reads.count_ones())
    }

    /// The request that has this `place` in the requester's order, if it is one of the group.
    pub(super) fn number(&self, place: u64) -> Option<u64> {
        let those = |read| (0..self.len).filter(move |index| self.reads >> index & 1 == read);
        let index = Iterator::chain(those(0), those(1))
            .nth(place.checked_sub(self.start)?.try_into().ok()?)?;
        Some(self.start + u64::from(index))
    }
}
