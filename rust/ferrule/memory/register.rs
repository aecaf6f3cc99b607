// SPDX-License-Identifier: GPL-2.0

//! The life of a region: registration, re-registration and release. All of it sleeps.

use super::{
    cache::{pool_for, Handle},
    dmabuf::DmabufRegion,
    fast_reg::FastRegion,
    key::{fits, Grant},
    odp::OdpRegion,
    region::{Backing, BoundWindows, Kind, Region},
    Memory,
};
use crate::{
    counters::Counter,
    device::Adapter,
    ids::{Key, PdId},
};
use core::mem::swap;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed},
        Arc,
    },
};
use rdma::{
    base::sync::Bh,
    mem::{unsupported, Pinned, Section, Table, Umem, UserRange},
    verbs::{Access, AccessFlag, Device},
};

/// How many more objects of one kind there may be.
pub(super) struct Quota(Atomic<i32>);

impl Quota {
    pub(super) fn new(limit: u32) -> Self {
        Self(Atomic::new(limit as i32))
    }

    /// Runs `create` if there is room, and counts what it creates until [`Quota::refund`].
    pub(super) fn spend<T>(&self, create: impl FnOnce() -> Result<T>) -> Result<T> {
        let room = self.0.fetch_sub(1, Relaxed) > 0;
        let result = if room { create() } else { Err(ENOMEM) };
        result.inspect_err(|_| self.refund())
    }

    pub(super) fn refund(&self) {
        self.0.add(1, Relaxed);
    }
}

/// A region to be.
#[derive(Clone, Copy)]
pub(super) struct Plan<'a> {
    pub(super) device: &'a Device<Adapter>,
    pub(super) pd: PdId,
    pub(super) access: Access,
    pub(super) range: UserRange,
}

impl Memory {
    /// Takes a key of `kind` with a table of `blocks`, lets `back` put memory behind it, and makes
    /// it work.
    fn register(
        &self,
        plan: Plan<'_>,
        kind: Kind,
        blocks: usize,
        back: impl FnOnce(&Grant, bool, Table) -> Result<Backing>,
    ) -> Result<Grant> {
        let region = KBox::new_uninit(GFP_KERNEL_ACCOUNT)?;
        let ats = self.shared.ats.wants_ats(kind, plan.access);
        let (handle, table) = self.cache.take(plan.device, blocks, plan.access, ats)?;
        let UserRange { iova, length, .. } = plan.range;
        let grant = Grant::new(handle.key, plan.pd, plan.access, iova, length);
        match back(&grant, ats, table) {
            Ok(backing) => self.table.insert(region.write(Region {
                grant,
                backing,
                ats,
                windows: BoundWindows::new(),
                origin: plan.range,
                handle,
            })),
            Err(error) => {
                self.cache.give_back(plan.device, handle, Table::new());
                return Err(error);
            }
        }
        Ok(grant)
    }

    /// A bounced mapping is a copy, which would miss what the process and the adapter write later.
    fn require_direct_dma(&self) -> Result {
        static TOLD: AtomicFlag = AtomicFlag::new(false);
        if !self.shared.dma().is_bounced() {
            return Ok(());
        }
        if !TOLD.xchg(true, Relaxed) {
            pr_notice!(
                "DMA goes through swiotlb bounce buffers, so pinned and dma-buf regions are \
                 refused; register on demand (IBV_ACCESS_ON_DEMAND) instead\n"
            );
        }
        Err(unsupported())
    }

    pub(super) fn register_user(&self, plan: Plan<'_>) -> Result<Grant> {
        let UserRange {
            start,
            length,
            iova,
        } = plan.range;
        if length == 0 || start.checked_add(length).is_none() || !fits(iova, length) {
            return Err(EINVAL);
        }
        if plan.access.contains(AccessFlag::OnDemand) {
            let kind = if length == u64::MAX {
                Kind::Implicit
            } else {
                Kind::Odp
            };
            return self.register(plan, kind, 0, |grant, _, _| {
                OdpRegion::new(self, grant, start as usize).map(Backing::Odp)
            });
        }
        self.require_direct_dma()?;
        let umem = Umem::pin(
            plan.device,
            start as usize,
            length as usize,
            iova,
            plan.access,
        )?;
        self.register(plan, Kind::Pinned, umem.blocks(), |_, _, table| {
            let pinned = Pinned::new(umem, table)?;
            self.counters
                .add(Counter::DmaSegments, pinned.umem().segments().into());
            Ok(Backing::Pinned(pinned))
        })
    }

    pub(super) fn register_dmabuf(&self, plan: Plan<'_>, fd: i32) -> Result<Grant> {
        if plan.range.length == 0 || !fits(plan.range.iova, plan.range.length) {
            return Err(EINVAL);
        }
        self.require_direct_dma()?;
        self.register(plan, Kind::Dmabuf, 0, |grant, ats, _| {
            DmabufRegion::new(self, grant, ats, fd, plan.range.start).map(Backing::Dmabuf)
        })
    }

    pub(super) fn register_dma(&self, plan: Plan<'_>) -> Result<Grant> {
        self.register(plan, Kind::Dma, 0, |_, _, _| Ok(Backing::Dma))
    }

    pub(super) fn allocate_fast(
        &self,
        plan: Plan<'_>,
        entries: u32,
        gaps: bool,
    ) -> Result<(Grant, Option<Arc<FastRegion>>)> {
        let mut shared = None;
        let words = FastRegion::words(entries, gaps)?;
        let grant = self.register(plan, Kind::Fast, words, |grant, _, table| {
            let fast = FastRegion::new(grant, table, entries, gaps)?;
            Ok(Backing::Fast(shared.insert(fast).clone()))
        })?;
        Ok((grant, shared))
    }

    /// Runs `look`, which must not sleep, on the region in the slot of `key`.
    pub(super) fn inspect<R>(&self, key: Key, look: impl FnOnce(&Region) -> R) -> Option<R> {
        let bh = Bh::disable();
        let section = Section::enter(&bh);
        self.table.get(&section, key).map(look)
    }

    /// Takes a region that is closed to windows out of the table, and frees all it has.
    fn release(&self, device: &Device<Adapter>, key: Key) {
        let Some(region) = self.table.remove(key) else {
            return;
        };
        self.flush_translations(&region);
        let Region {
            backing,
            mut handle,
            ..
        } = KBox::into_inner(region);
        let table = match backing {
            Backing::Pinned(pinned) => pinned.release(),
            Backing::Fast(fast) => {
                // The client chose the variants, and may have used them all.
                handle.key = Key::from_parts(key.index(), u8::MAX);
                fast.release()
            }
            // It must be gone before its key is anyone else's.
            other => {
                drop(other);
                Table::new()
            }
        };
        self.cache.give_back(device, handle, table);
    }

    pub(super) fn deregister(&self, device: &Device<Adapter>, key: Key) -> Result {
        self.inspect(key, |region| region.windows.close())
            .ok_or(EINVAL)??;
        self.release(device, key);
        Ok(())
    }

    /// Gives a region whichever of a range, a domain and rights are new, or leaves it as it was.
    pub(super) fn reregister(
        &self,
        device: &Device<Adapter>,
        key: Key,
        range: Option<UserRange>,
        pd: Option<PdId>,
        access: Option<Access>,
    ) -> Result<Grant> {
        let (plan, pool, same_memory) = self
            .inspect(key, |region| {
                let plan = Plan {
                    device,
                    pd: pd.unwrap_or(region.grant.pd),
                    access: access.unwrap_or(region.grant.access),
                    range: range.unwrap_or(region.origin),
                };
                let same_memory = range.is_none() && serves(&region.backing, plan.access)?;
                region.windows.close()?;
                let pool = region.handle.pool.as_ref().map(|(pool, _)| *pool);
                Ok::<_, Error>((plan, pool, same_memory))
            })
            .ok_or(EINVAL)??;

        let result = if same_memory {
            self.amend(plan, key, pool)
        } else {
            self.register_user(plan)
                .inspect(|_| self.release(device, key))
        };
        if same_memory || result.is_err() {
            self.inspect(key, |region| region.windows.reopen());
        }
        result
    }

    /// Changes domain and rights under the same key, which moves to the pool for its new rights.
    fn amend(&self, plan: Plan<'_>, key: Key, pool: Option<rdma::mem::PoolKey>) -> Result<Grant> {
        // The key trades places with a handle of the new pool, whose table is of the same size.
        let mut partner: Option<(Handle, Table)> = pool
            .filter(|pool| Some(*pool) != pool_for(pool.blocks, plan.access, pool.ats))
            .map(|pool| {
                self.cache
                    .take(plan.device, pool.blocks, plan.access, pool.ats)
            })
            .transpose()?;
        let grant = Grant::new(
            key,
            plan.pd,
            plan.access,
            plan.range.iova,
            plan.range.length,
        );
        if let Some(mut region) = self.table.remove(key) {
            region.grant = grant;
            if let Some((handle, _)) = &mut partner {
                swap(&mut region.handle.pool, &mut handle.pool);
            }
            self.table.insert(region);
        }
        if let Some((handle, table)) = partner {
            self.cache.give_back(plan.device, handle, table);
        }
        Ok(grant)
    }
}

/// Whether the memory behind a region can stay as it is under the flags `access`.
fn serves(backing: &Backing, access: Access) -> Result<bool> {
    let on_demand = access.contains(AccessFlag::OnDemand);
    let writes = access.contains(AccessFlag::LocalWrite);
    match backing {
        Backing::Pinned(pinned) => Ok(!on_demand && (!writes || pinned.umem().is_writable())),
        Backing::Odp(odp) => Ok(on_demand && (!writes || odp.is_writable())),
        // New flags could change the ATS bit, and the descriptor to import it again is gone.
        _ => Err(unsupported()),
    }
}
