// SPDX-License-Identifier: GPL-2.0

//! Waiting for a page.

use super::{
    context::{Fault, Keys},
    Waiting,
};
use crate::{
    ids::{Iova, Key},
    memory::{Range, Refusal},
};

struct Awaited<F> {
    key: Key,
    iova: Iova,
    fault: F,
}

/// Whether the turn at hand is that of a caller who sees to a new fault when it has ended.
#[derive(Clone, Copy, PartialEq)]
enum Attendant {
    Absent,
    Present,
    Needed,
}

/// The page fault that a half of a queue pair waits for, if any.
pub(super) struct PageWait<F> {
    awaited: Option<Awaited<F>>,
    attendant: Attendant,
}

impl<F: Fault> PageWait<F> {
    pub(super) const fn new() -> Self {
        Self {
            awaited: None,
            attendant: Attendant::Absent,
        }
    }

    /// Leaves new faults unwatched, until [`PageWait::leave`].
    #[inline]
    pub(super) fn attend(&mut self) {
        self.attendant = Attendant::Present;
    }

    /// Whether [`PageWait::leave`] has a fault to return.
    pub(super) fn is_unwatched(&self) -> bool {
        self.attendant == Attendant::Needed
    }

    /// Returns the fault that is awaited, if nobody watches it.
    #[inline]
    pub(super) fn leave(&mut self) -> Option<&F> {
        let needed =
            core::mem::replace(&mut self.attendant, Attendant::Absent) == Attendant::Needed;
        Some(&self.awaited.as_ref().filter(|_| needed)?.fault)
    }

    pub(super) fn is_waiting(&self) -> bool {
        (self.awaited.as_ref()).is_some_and(|awaited| awaited.fault.outcome().is_none())
    }

    /// The same for the listing, with `page` to say whose page it is.
    pub(super) fn waits_for(&self, page: fn(Key, Iova) -> Waiting) -> Option<Waiting> {
        let awaited = self.awaited.as_ref().filter(|_| self.is_waiting())?;
        Some(match awaited.fault.is_pause() {
            true => Waiting::Check,
            false => page(awaited.key, awaited.iova),
        })
    }

    #[inline]
    pub(super) fn is_clear(&self) -> bool {
        self.awaited.is_none()
    }

    /// How the fault for `range` has ended, which is then forgotten. `None` while it lasts.
    pub(super) fn settle(&mut self, range: Range) -> Option<Result<(), Refusal>> {
        let is_for = |awaited: &&Awaited<F>| (awaited.key, awaited.iova) == (range.key, range.iova);
        let Some(awaited) = self.awaited.as_ref().filter(is_for) else {
            return Some(Ok(()));
        };
        awaited.fault.outcome().inspect(|_| self.clear())
    }

    /// Starts waiting for the first byte of `range`.
    pub(super) fn start(&mut self, cx: impl Keys<Fault = F>, range: Range, fault: F) {
        match self.attendant {
            Attendant::Absent => cx.watch(&fault),
            _ => self.attendant = Attendant::Needed,
        }
        let Range { key, iova, .. } = range;
        self.awaited = Some(Awaited { key, iova, fault });
    }

    pub(super) fn clear(&mut self) {
        self.awaited = None;
    }
}
