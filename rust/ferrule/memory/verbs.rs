// SPDX-License-Identifier: GPL-2.0

//! The memory verbs and the pools' callbacks, handed on to [`Memory`](super::Memory).

use super::{cache::pool_for, fast_reg::FastRegion, key::Grant, region::Backing, register::Plan};
use crate::{device::Adapter, ids::Key, inject::FAIL_REGISTRATION};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use rdma::{
    mem::{
        Advice, Change, Identity, KeyPools, MemoryVerbs, OdpCounters, PoolKey, Scatter, Sge,
        UserRange, WindowType,
    },
    verbs::{Access, Device, Pd},
};

/// The core's hold on a region, which itself lives in the key table.
pub(crate) struct Registration {
    /// Changes with a re-registration, while `rdma stat` may be reading it.
    key: Atomic<u32>,
    /// Kernel clients map with interrupts off, where the table cannot be used.
    fast: Option<Arc<FastRegion>>,
    /// Kernel clients' keys do not count towards `max_mr`, so that no process can crowd them out.
    counted: bool,
}

impl Registration {
    fn new(grant: Grant, fast: Option<Arc<FastRegion>>, counted: bool) -> (Self, Identity) {
        let key = Atomic::new(grant.key.0);
        (Self { key, fast, counted }, identity(grant))
    }

    fn key(&self) -> Key {
        Key(self.key.load(Relaxed))
    }
}

fn identity(grant: Grant) -> Identity {
    Identity {
        key: grant.key.0,
        iova: grant.iova,
        length: grant.length,
    }
}

fn plan(pd: &Pd<Adapter>, range: UserRange, access: Access) -> Plan<'_> {
    Plan {
        device: pd.device(),
        pd: pd.id,
        access,
        range,
    }
}

fn fail_if_injected() -> Result {
    (!FAIL_REGISTRATION.strikes()).then_some(()).ok_or(ENOMEM)
}

#[vtable]
impl MemoryVerbs for Adapter {
    type Region = Registration;
    type Window = Key;

    fn register_dma(pd: &Pd<Self>, access: Access) -> Result<(Registration, Identity)> {
        let everything = UserRange {
            length: u64::MAX,
            ..Default::default()
        };
        let grant = pd
            .device()
            .memory
            .register_dma(plan(pd, everything, access))?;
        Ok(Registration::new(grant, None, false))
    }

    fn register_user(
        pd: &Pd<Self>,
        range: UserRange,
        access: Access,
    ) -> Result<(Registration, Identity)> {
        fail_if_injected()?;
        let memory = &pd.device().memory;
        let grant = memory
            .regions
            .spend(|| memory.register_user(plan(pd, range, access)))?;
        Ok(Registration::new(grant, None, true))
    }

    fn register_dmabuf(
        pd: &Pd<Self>,
        fd: i32,
        range: UserRange,
        access: Access,
    ) -> Result<(Registration, Identity)> {
        fail_if_injected()?;
        let memory = &pd.device().memory;
        let grant = memory
            .regions
            .spend(|| memory.register_dmabuf(plan(pd, range, access), fd))?;
        Ok(Registration::new(grant, None, true))
    }

    fn reregister(
        device: &Device<Self>,
        region: &Registration,
        change: Change<'_, Self>,
    ) -> Result<Identity> {
        fail_if_injected()?;
        let (key, pd) = (region.key(), change.pd.map(|pd| pd.id));
        let grant = device
            .memory
            .reregister(device, key, change.range, pd, change.access)?;
        region.key.store(grant.key.0, Relaxed);
        Ok(identity(grant))
    }

    fn allocate_region(
        pd: &Pd<Self>,
        entries: u32,
        gaps: bool,
    ) -> Result<(Registration, Identity)> {
        fail_if_injected()?;
        let memory = &pd.device().memory;
        let plan = plan(pd, UserRange::default(), Access::empty());
        let (grant, fast) = memory.allocate_fast(plan, entries, gaps)?;
        Ok(Registration::new(grant, fast, false))
    }

    fn map_scatter(region: &Registration, list: Scatter<'_>) -> Result<u32> {
        region.fast.as_ref().ok_or(EINVAL)?.stage(list)
    }

    fn deregister(device: &Device<Self>, region: &Registration) -> Result {
        device.memory.deregister(device, region.key())?;
        if region.counted {
            device.memory.regions.refund();
        }
        Ok(())
    }

    fn advise(pd: &Pd<Self>, advice: Advice, wait: bool, ranges: &[Sge]) -> Result {
        pd.device().memory.advise(pd.id, advice, wait, ranges)
    }

    fn odp_counters(device: &Device<Self>, region: &Registration) -> Option<OdpCounters> {
        device
            .memory
            .inspect(region.key(), |region| match &region.backing {
                Backing::Odp(odp) => Some(odp.counters()),
                _ => None,
            })?
    }

    fn allocate_window(pd: &Pd<Self>, kind: WindowType) -> Result<(Key, u32)> {
        let memory = &pd.device().memory;
        let key = memory
            .windows
            .spend(|| memory.allocate_window(pd.id, kind))?;
        Ok((key, key.0))
    }

    fn deallocate_window(device: &Device<Self>, window: Key) {
        device.memory.deallocate_window(window);
        device.memory.windows.refund();
    }
}

impl KeyPools for Adapter {
    fn create_handles(device: &Device<Self>, key: PoolKey, handles: &mut [u32]) -> Result {
        device
            .memory
            .cache
            .create(&device.memory.table, key, handles)
    }

    fn destroy_handles(device: &Device<Self>, handles: &[u32]) {
        device.memory.cache.destroy(handles);
    }

    fn pool_to_pin(device: &Device<Self>, key: PoolKey) -> Result<PoolKey> {
        if key.ats && !device.memory.shared.ats.capable {
            return Err(rdma::mem::unsupported());
        }
        pool_for(key.blocks, key.access, key.ats).ok_or(EINVAL)
    }
}
