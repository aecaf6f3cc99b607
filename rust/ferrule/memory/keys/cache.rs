// SPDX-License-Identifier: GPL-2.0

//! The key cache: what the handles in the core's FRMR pools stand for.
//!
//! A handle is a slot of the key table with an empty translation table of its pool's size. The core
//! sorts, ages and pins handles; the cap, the shrinker and the counters are here.

use super::{
    slots::{bytes_of, Slot, Slots},
    table::{KeyTable, SLOTS},
};
use crate::{
    counters::{Counter, Counters},
    ids::Key,
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
};
use rdma::{
    mem::{KeyPools, Lease, PoolKey, Shrink, Table},
    verbs::{Access, AccessFlag, Device},
};

/// Larger tables are allocated to measure and never kept: pinning dwarfs what they cost.
const MAX_POOLED_BLOCKS: usize = 1 << 18;
/// The most memory in idle tables, whatever their number.
const MAX_IDLE_BYTES: usize = 64 << 20;

/// The pool for a table of `blocks`, unless that is too large to cache.
pub(crate) fn pool_for(blocks: usize, access: Access, ats: bool) -> Option<PoolKey> {
    (blocks <= MAX_POOLED_BLOCKS).then(|| PoolKey {
        blocks: if blocks == 0 {
            0
        } else {
            blocks.next_power_of_two()
        },
        // That one is a hint about the memory, and says nothing of the key.
        access: access & !AccessFlag::HugeTlb,
        ats,
    })
}

fn new_table(blocks: usize) -> Result<Table> {
    Ok(Table::with_capacity(
        blocks,
        GFP_KERNEL_ACCOUNT | __GFP_NOWARN,
    )?)
}

/// A slot in use.
#[derive(Default)]
pub(crate) struct Reservation {
    pub(crate) key: Key,
    /// The pool that the slot was made for, and the right to go back to it.
    pub(crate) pool: Option<(PoolKey, Lease)>,
}

#[pin_data]
pub(crate) struct Cache {
    /// Never held across a call into the pools, which call back.
    #[pin]
    slots: Mutex<Slots>,
    created: Atomic<u64>,
    max_idle: usize,
    counters: Arc<Counters>,
}

impl Cache {
    pub(crate) fn new(max_idle: u32, counters: Arc<Counters>) -> Result<Arc<Self>> {
        let mut slots = Slots::default();
        // No key has index 0, so that a key left zero is refused.
        slots.all.push(Slot::default(), GFP_KERNEL)?;
        let this = pin_init!(Self {
            slots <- new_mutex!(slots),
            created: Atomic::new(0),
            // Idle handles must leave room for all the live ones.
            max_idle: max_idle.min(SLOTS / 2) as usize,
            counters,
        });
        Arc::pin_init(this, GFP_KERNEL)
    }

    fn has_room(&self, slots: &Slots, count: usize, bytes: usize) -> bool {
        slots.idle + count <= self.max_idle && slots.idle_bytes + count * bytes <= MAX_IDLE_BYTES
    }

    /// Makes idle handles for the pool `pool`.
    pub(crate) fn create(
        &self,
        keys: &KeyTable<impl Sized>,
        pool: PoolKey,
        handles: &mut [u32],
    ) -> Result {
        let mut slots = self.slots.lock();
        // One handle is what a miss asks for, and it does not stay idle. More are being pinned.
        let bytes = pool.blocks * size_of::<usize>();
        if handles.len() > 1 && !self.has_room(&slots, handles.len(), bytes) {
            return Err(ENOSPC);
        }
        let mut made = 0;
        let result = handles.iter_mut().try_for_each(|handle| {
            let table = new_table(pool.blocks)?;
            *handle = slots.allocate(keys)?;
            slots.make_idle(*handle, pool, table, self.created.fetch_add(1, Relaxed) + 1);
            made += 1;
            Ok(())
        });
        if result.is_err() {
            for handle in handles.iter().take(made) {
                slots.end_idle(*handle);
                slots.release(*handle);
            }
        }
        result
    }

    /// Frees idle handles that the core has aged out.
    pub(crate) fn destroy(&self, handles: &[u32]) {
        let mut slots = self.slots.lock();
        for handle in handles {
            slots.end_idle(*handle);
            slots.release(*handle);
        }
        self.counters
            .add(Counter::KeyCacheEvictions, handles.len() as u64);
    }

    /// Hands out a new key with an empty table of `blocks` at least.
    pub(crate) fn take(
        &self,
        device: &Device<impl KeyPools>,
        keys: &KeyTable<impl Sized>,
        blocks: usize,
        access: Access,
        ats: bool,
    ) -> Result<(Reservation, Table)> {
        let Some(pool) = pool_for(blocks, access, ats) else {
            let table = new_table(blocks)?;
            let mut slots = self.slots.lock();
            let index = slots.allocate(keys)?;
            let key = slots.next_key(index)?;
            self.counters.inc(Counter::KeyCacheMisses);
            return Ok((Reservation { key, pool: None }, table));
        };
        // The core does not say whether it had to create the handle, but its serial number does.
        let created = self.created.load(Relaxed);
        let (lease, index) = Lease::pop(device, pool)?;
        let mut slots = self.slots.lock();
        let mut table = slots.end_idle(index);
        let key = slots.next_key(index)?;
        let (pool, serial) = slots.get(index).map(|slot| (slot.pool, slot.serial))?;
        drop(slots);

        let handle = Reservation {
            key,
            pool: Some((pool, lease)),
        };
        let shrunk = table.capacity() < pool.blocks;
        self.counters.inc(match shrunk || serial > created {
            true => Counter::KeyCacheMisses,
            false => Counter::KeyCacheHits,
        });
        if shrunk {
            match new_table(pool.blocks) {
                Ok(new) => table = new,
                Err(error) => {
                    self.give_back(device, keys, handle, table);
                    return Err(error);
                }
            }
        }
        Ok((handle, table))
    }

    /// Takes back a key that no longer works, with its table if that is left.
    pub(crate) fn give_back(
        &self,
        device: &Device<impl KeyPools>,
        keys: &KeyTable<impl Sized>,
        handle: Reservation,
        mut table: Table,
    ) {
        table.clear();
        let mut index = handle.key.index();
        let mut slots = self.slots.lock();
        let Some((pool, lease)) = handle.pool else {
            return slots.release(index);
        };
        if !self.has_room(&slots, 1, bytes_of(&table)) {
            slots.release(index);
            drop(slots);
            self.counters.inc(Counter::KeyCacheEvictions);
            return lease.discard(device);
        }
        // Pools hand out the latest handle first, so a slot's 256 keys would soon come round again.
        if handle.key.variant() == u8::MAX {
            if let Ok(fresh) = slots.allocate(keys) {
                slots.release(core::mem::replace(&mut index, fresh));
            }
        }
        slots.make_idle(index, pool, table, 0);
        drop(slots);
        lease.push(device, index);
    }

    /// Hands out a key for a window, which has no table and so no pool.
    pub(crate) fn take_window(&self, keys: &KeyTable<impl Sized>) -> Result<Key> {
        let slots = &mut *self.slots.lock();
        let index = slots.allocate(keys)?;
        slots.windows.push(&mut slots.all, index);
        slots.next_key(index)
    }

    /// Takes back the slot of a window, whose latest key was `key`.
    pub(crate) fn give_back_window(&self, key: Key) {
        let slots = &mut *self.slots.lock();
        slots.windows.remove(&mut slots.all, key.index());
        if let Ok(slot) = slots.get(key.index()) {
            slot.variant = key.variant();
        }
        slots.release(key.index());
    }

    pub(crate) fn for_each_window(&self, visit: impl FnMut(u32)) {
        let slots = &mut *self.slots.lock();
        slots.windows.for_each(&mut slots.all, visit);
    }

    /// One more than the highest index that was ever used.
    pub(crate) fn index_limit(&self) -> u32 {
        self.slots.lock().all.len() as u32
    }
}

/// Only the core can take a handle out of its pool, so the shrinker leaves it there with no table.
impl Shrink for Cache {
    fn count(&self) -> usize {
        self.slots.try_lock().map_or(0, |slots| slots.stocked.len())
    }

    fn shrink(&self, count: usize) -> Option<usize> {
        let mut slots = self.slots.try_lock()?;
        let count = count.min(slots.stocked.len());
        for _ in 0..count {
            let oldest = slots.stocked.first();
            slots.strip(oldest);
        }
        self.counters.add(Counter::KeyCacheEvictions, count as u64);
        Some(count)
    }
}

#[kunit_tests(ferrule_memory_cache)]
mod tests {
    use super::*;

    #[test]
    fn pools_are_powers_of_two_up_to_a_limit() {
        let size = |blocks| pool_for(blocks, Access::empty(), false).map(|pool| pool.blocks);
        assert_eq!(
            [0, 1, 2, 3, 256, 257].map(size),
            [0, 1, 2, 4, 256, 512].map(Some)
        );
        assert_eq!(size(MAX_POOLED_BLOCKS), Some(MAX_POOLED_BLOCKS));
        assert_eq!(size(MAX_POOLED_BLOCKS + 1), None);
    }

    #[test]
    fn pools_differ_by_access_and_ats() {
        let access = Access::from(AccessFlag::LocalWrite);
        let pool = pool_for(1, access, false);
        assert!(pool != pool_for(1, access, true));
        assert!(pool != pool_for(1, access | AccessFlag::RemoteRead, false));
        assert!(pool == pool_for(1, access | AccessFlag::HugeTlb, false));
    }

    #[test]
    fn pinning_stops_at_the_cap_and_the_shrinker_frees_tables() -> Result {
        let keys = KeyTable::<()>::new()?;
        let cache = Cache::new(4, Arc::new(Counters::new()?, GFP_KERNEL)?)?;
        let pool = pool_for(16, Access::empty(), false).ok_or(EINVAL)?;
        assert_eq!(cache.create(&keys, pool, &mut [0; 5]), Err(ENOSPC));
        let mut handles = [0; 4];
        cache.create(&keys, pool, &mut handles)?;
        assert_eq!(
            (cache.count(), cache.shrink(3), cache.count()),
            (4, Some(3), 1)
        );
        cache.destroy(&handles);
        let slots = cache.slots.lock();
        assert_eq!((slots.idle, slots.idle_bytes, slots.free.len()), (0, 0, 4));
        Ok(())
    }
}
