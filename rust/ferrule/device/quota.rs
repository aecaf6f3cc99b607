// SPDX-License-Identifier: GPL-2.0

//! Counts of the objects that processes hold, against the advertised limits.

use crate::limits::*;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

/// How many more objects of one kind may be made.
pub(super) struct Quota(Arc<Atomic<i64>>);

/// One object's share of a [`Quota`], given back when it is dropped.
pub(super) struct Permit(Option<Arc<Atomic<i64>>>);

impl Quota {
    fn new(limit: u32) -> Result<Self> {
        Ok(Self(Arc::new(Atomic::new(limit.into()), GFP_KERNEL)?))
    }

    /// Kernel users are not counted, so that no process can crowd them out.
    pub(super) fn take(&self, for_process: bool) -> Result<Permit> {
        let permit = Permit(for_process.then(|| self.0.clone()));
        match for_process && self.0.fetch_sub(1, Relaxed) <= 0 {
            true => Err(ENOMEM),
            false => Ok(permit),
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some(left) = &self.0 {
            left.add(1, Relaxed);
        }
    }
}

pub(super) struct Quotas {
    pub(super) pds: Quota,
    pub(super) cqs: Quota,
    pub(super) qps: Quota,
    pub(super) srqs: Quota,
    pub(super) ahs: Quota,
    pub(super) mrs: Quota,
    pub(super) mws: Quota,
}

impl Quotas {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            pds: Quota::new(MAX_PD)?,
            cqs: Quota::new(MAX_CQ)?,
            qps: Quota::new(MAX_QP)?,
            srqs: Quota::new(MAX_SRQ)?,
            ahs: Quota::new(MAX_AH)?,
            mrs: Quota::new(MAX_MR)?,
            mws: Quota::new(MAX_MW)?,
        })
    }
}
