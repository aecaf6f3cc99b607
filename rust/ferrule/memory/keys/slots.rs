// SPDX-License-Identifier: GPL-2.0

//! The state of every slot of the key table: free, idle in a pool, or in use.

use super::{
    fifo::{Fifo, Links},
    table::{KeyTable, SLOTS},
};
use crate::ids::Key;
use core::mem::take;
use kernel::prelude::*;
use rdma::mem::{PoolKey, Table};

/// A freed slot waits behind this many others, so that an old key stays refused for long.
const QUARANTINE: usize = 1024;

pub(super) fn bytes_of(table: &Table) -> usize {
    table.capacity() * size_of::<usize>()
}

#[derive(Default)]
pub(super) struct Slot {
    pub(super) links: Links,
    /// The variant of the slot's latest key.
    pub(super) variant: u8,
    /// The rest describes the slot while it is idle.
    pub(super) pool: PoolKey,
    pub(super) table: Table,
    /// Its place among all the handles created, from 1, or 0 once it has been used.
    pub(super) serial: u64,
}

impl AsMut<Links> for Slot {
    fn as_mut(&mut self) -> &mut Links {
        &mut self.links
    }
}

#[derive(Default)]
pub(super) struct Slots {
    pub(super) all: KVVec<Slot>,
    pub(super) free: Fifo,
    /// The idle handles that have a table, oldest first.
    pub(super) stocked: Fifo,
    pub(super) windows: Fifo,
    pub(super) idle: usize,
    pub(super) idle_bytes: usize,
}

impl Slots {
    pub(super) fn get(&mut self, index: u32) -> Result<&mut Slot> {
        self.all.get_mut(index as usize).ok_or(EINVAL)
    }

    pub(super) fn allocate(&mut self, keys: &KeyTable<impl Sized>) -> Result<u32> {
        let index = self.all.len() as u32;
        if self.free.len() > QUARANTINE || index == SLOTS {
            return self.free.pop(&mut self.all).ok_or(ENOMEM);
        }
        keys.prepare(index)?;
        self.all.push(Slot::default(), GFP_KERNEL | __GFP_NOWARN)?;
        Ok(index)
    }

    pub(super) fn release(&mut self, index: u32) {
        self.free.push(&mut self.all, index);
    }

    pub(super) fn next_key(&mut self, index: u32) -> Result<Key> {
        let slot = self.get(index)?;
        slot.variant = slot.variant.wrapping_add(1);
        Ok(Key::from_parts(index, slot.variant))
    }

    pub(super) fn make_idle(&mut self, index: u32, pool: PoolKey, table: Table, serial: u64) {
        let Ok(slot) = self.get(index) else { return };
        let bytes = bytes_of(&table);
        (slot.pool, slot.table, slot.serial) = (pool, table, serial);
        self.idle += 1;
        self.idle_bytes += bytes;
        if bytes != 0 {
            self.stocked.push(&mut self.all, index);
        }
    }

    /// Takes the table of an idle handle, if it has one.
    pub(super) fn strip(&mut self, index: u32) -> Table {
        let table = self
            .get(index)
            .map(|slot| take(&mut slot.table))
            .unwrap_or_default();
        if table.capacity() != 0 {
            self.stocked.remove(&mut self.all, index);
            self.idle_bytes -= bytes_of(&table);
        }
        table
    }

    pub(super) fn end_idle(&mut self, index: u32) -> Table {
        self.idle -= 1;
        self.strip(index)
    }
}
