// SPDX-License-Identifier: GPL-2.0

//! `ibv_advise_mr`.

use super::{
    paging::{prefetch, JobKind, Odp, Pager},
    refusal::Rule,
    region::Backing,
    Memory,
};
use crate::ids::{Key, PdId};
use core::ops::Range;
use kernel::{
    prelude::*,
    sync::{atomic::Atomic, Arc},
};
use rdma::{
    base::sync::cond_resched,
    mem::{Advice, Mirror, Sge},
    verbs::AccessFlag,
};

/// One checked range of the advice.
struct Target {
    mirror: Arc<Mirror<Odp>>,
    pager: Arc<Pager>,
    addresses: Range<usize>,
}

impl Target {
    fn fetch(&self, advice: Advice) -> Result {
        let Range { mut start, end } = self.addresses;
        while start < end {
            // Deleting the link waits for every verb, so one that waits long starts again.
            if current!().signal_pending() {
                return Err(ERESTARTSYS);
            }
            match prefetch(&self.mirror, advice, &mut start, end, &|_| ()) {
                Ok(()) | Err(EAGAIN | EINTR) => cond_resched(),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn queue(self, advice: Advice) -> Result {
        self.pager.advise(JobKind::Prefetch {
            mirror: self.mirror,
            advice,
            next: Atomic::new(self.addresses.start),
            end: self.addresses.end,
        })
    }
}

impl Memory {
    fn target(&self, pd: PdId, advice: Advice, sge: &Sge) -> Result<Target> {
        let key = Key(sge.key);
        let target = self.inspect(key, |region| {
            let located = region.grant.locate(key, pd, sge.iova, sge.length.into());
            let offset = located.map_err(|rule| match rule {
                Rule::StaleKey => ENOENT,
                Rule::OtherDomain => EPERM,
                _ => EFAULT,
            })?;
            let Backing::Odp(odp) = &region.backing else {
                return Err(EINVAL);
            };
            let writable = region.grant.access.contains(AccessFlag::LocalWrite);
            if advice == Advice::PrefetchWrite && !writable {
                return Err(EPERM);
            }
            let (mirror, start) = (odp.mirror(), odp.start + offset as usize);
            let addresses = start..start + sge.length as usize;
            if addresses.end > mirror.range().end {
                return Err(EFAULT);
            }
            Ok(Target {
                mirror: mirror.clone(),
                pager: odp.pager.clone(),
                addresses,
            })
        });
        target.ok_or(ENOENT)?
    }

    /// Prefetches now if `wait`, or else in the background. One bad range stops them all.
    pub(crate) fn advise(&self, pd: PdId, advice: Advice, wait: bool, ranges: &[Sge]) -> Result {
        ranges
            .iter()
            .try_for_each(|sge| self.target(pd, advice, sge).map(drop))?;
        ranges.iter().try_for_each(|sge| {
            let target = self.target(pd, advice, sge)?;
            match wait {
                true => target.fetch(advice),
                false => target.queue(advice),
            }
        })
    }
}
