// SPDX-License-Identifier: GPL-2.0

//! A fault, as the queue pair that met it sees it.

use super::job::{Job, Wake};
use crate::memory::{
    access::{Need, Range},
    refusal::Refusal,
};
use kernel::sync::Arc;

/// Memory that is on its way. Dropping this, in any context with interrupts on, stops the waiting.
pub(crate) struct Fault {
    /// `None` if the job could not be allocated. The fault is then over at once, and the next
    /// access starts another.
    job: Option<Arc<Job>>,
    /// The access, for the refusal if the fault fails.
    range: Range,
    need: Need,
}

impl Fault {
    pub(in crate::memory) fn new(job: Option<Arc<Job>>, range: Range, need: Need) -> Self {
        Self { job, range, need }
    }

    /// Has `waker` woken once when the fault ends, or now if it has.
    pub(crate) fn watch(&self, waker: Arc<dyn Wake>) {
        match &self.job {
            Some(job) => job.watch(waker),
            None => waker.wake(),
        }
    }

    /// `None` while it lasts, then whether to try the access again.
    pub(crate) fn outcome(&self) -> Option<Result<(), Refusal>> {
        let outcome = self
            .job
            .as_ref()
            .map_or(Some(Ok(())), |job| job.outcome())?;
        Some(outcome.map_err(|rule| Refusal::access(self.range, self.need, rule)))
    }
}

impl Drop for Fault {
    fn drop(&mut self) {
        if let Some(job) = &self.job {
            job.abandon();
        }
    }
}
