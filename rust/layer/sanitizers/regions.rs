// SPDX-License-Identifier: GPL-2.0

//! The process's regions, and the blocks that it has freed within them.
//!
//! Freeing a block before its region is deregistered is common, and harmless unless the device then
//! uses it. The layer does not see a peer's WRITE. So where freed memory stays unused for a while,
//! the block is filled with a pattern, and a later change of that is the peer's.

use super::{
    address::HEADER,
    tool::{Freed, Tool},
};
use crate::process;
use alloc::{collections::VecDeque, vec::Vec};
use check::model::{Extent, Handle, Map, NoMemory, Ranges, Result};

/// How many freed blocks are remembered, and how much of each is filled.
const REMEMBERED: usize = 64;
const FILLED: u64 = 1 << 20;
/// AddressSanitizer's own `free_fill_byte`, with which it may fill a block again.
const PATTERN: u8 = 0x55;

/// A region of the process's own memory.
#[derive(Clone, Copy)]
pub(crate) struct Registration {
    pub(crate) context: Handle,
    /// Its `ibv_device`, which all contexts of a device share.
    pub(crate) device: Handle,
    pub(crate) rkey: u32,
    pub(crate) iova: u64,
    pub(crate) bytes: Extent,
    pub(crate) peers_write: bool,
    /// The memory of an on-demand region is meant to be freed and used again.
    pub(crate) on_demand: bool,
}

struct Remembered {
    freed: Freed,
    /// The part that has the pattern.
    patterned: Option<Extent>,
}

#[derive(Default)]
pub(super) struct Regions {
    by_handle: Map<Handle, Registration>,
    /// By device and `rkey`.
    by_key: Map<(Handle, u32), Handle>,
    pinned: Ranges<Handle>,
    freed: VecDeque<Remembered>,
}

/// The first of `bytes` that has lost the pattern.
fn changed(bytes: Extent) -> Option<u64> {
    let mut room = [0; 4096];
    for start in (bytes.start..bytes.end).step_by(room.len()) {
        let length = room.len().min((bytes.end - start) as usize);
        // The allocator may unmap the block at any time.
        let part = process::copy_own_memory(start, &mut room[..length])?;
        if let Some(index) = part.iter().position(|byte| *byte != PATTERN) {
            return Some(start + index as u64);
        }
    }
    None
}

impl Regions {
    pub(super) fn get(&self, handle: Handle) -> Option<Registration> {
        self.by_handle.get(handle).copied()
    }

    pub(super) fn of_context(&self, context: Handle) -> Vec<Handle> {
        let all = self.by_handle.iter();
        let own = all.filter(|(_, region)| region.context == context);
        own.map(|(handle, _)| handle).collect()
    }

    pub(super) fn add(&mut self, handle: Handle, region: Registration) -> Result {
        self.by_key.insert((region.device, region.rkey), handle)?;
        if !region.on_demand {
            self.pinned.insert(region.bytes, handle)?;
        }
        self.by_handle.insert(handle, region)
    }

    pub(super) fn remove(&mut self, handle: Handle) {
        let Some(region) = self.by_handle.remove(handle) else {
            return;
        };
        // Another thread may have been given the key already.
        if self.by_key.get((region.device, region.rkey)) == Some(&handle) {
            self.by_key.remove((region.device, region.rkey));
        }
        self.pinned.remove(region.bytes, |it| *it == handle);
        self.reused(region.bytes);
    }

    /// The process's bytes that a request reaches with `rkey` on `device`, if the key is one of its own.
    pub(super) fn target(&self, device: Handle, rkey: u32, remote: Extent) -> Option<Extent> {
        let region = self.get(*self.by_key.get((device, rkey))?)?;
        let start = (region.bytes.start).checked_add(remote.start.checked_sub(region.iova)?)?;
        let bytes = Extent::new(start, remote.length());
        (bytes.end <= region.bytes.end).then_some(bytes)
    }

    /// A block among `bytes` that is known to have been freed.
    pub(super) fn freed_among(&self, bytes: Extent) -> Option<Freed> {
        let mut all = self.freed.iter().map(|it| &it.freed);
        all.find(|it| it.block.overlap(bytes).is_some()).copied()
    }

    /// Whether a region has pinned any of `bytes`.
    pub(super) fn pins(&self, bytes: Extent) -> bool {
        self.pinned.overlapping(bytes).next().is_some()
    }

    pub(super) fn has_freed(&self) -> bool {
        !self.freed.is_empty()
    }

    /// # Safety
    ///
    /// The program has given the block to `free`, which has yet to take it.
    pub(super) unsafe fn freeing(&mut self, tool: &dyn Tool, freed: Freed) -> Result {
        let mut body = freed.block;
        body.start += HEADER;
        let is_open = |handle| self.get(handle).is_some_and(|region| region.peers_write);
        let exposed = (self.pinned.overlapping(freed.block))
            .filter(|(_, handle)| is_open(**handle))
            .find_map(|(bytes, _)| bytes.overlap(body));
        let mut patterned = None;
        if let (Some(bytes), true) = (exposed, tool.has_quarantine()) {
            let bytes = Extent::new(bytes.start, bytes.length().min(FILLED));
            for address in bytes.start..bytes.end {
                // SAFETY: By the contract. It is volatile so as not to become a `memset`, which the
                // sanitizer would check against the program's own poison.
                unsafe { (address as *mut u8).write_volatile(PATTERN) };
            }
            patterned = Some(bytes);
        }
        if self.freed.len() == REMEMBERED {
            self.freed.pop_front();
        }
        self.freed.try_reserve(1).map_err(|_| NoMemory)?;
        self.freed.push_back(Remembered { freed, patterned });
        Ok(())
    }

    /// `bytes` may be used again.
    pub(super) fn reused(&mut self, bytes: Extent) {
        (self.freed).retain(|it| it.freed.block.overlap(bytes).is_none());
    }

    /// A freed block among `bytes`, and a byte of it that has been written since. It is found once.
    pub(super) fn written_after_free(
        &mut self,
        tool: &dyn Tool,
        bytes: Extent,
    ) -> Option<(Freed, u64)> {
        self.freed.iter_mut().find_map(|it| {
            let address = changed(it.patterned?.overlap(bytes)?)?;
            it.patterned = None;
            tool.is_in_quarantine(address)
                .then_some((it.freed, address))
        })
    }
}
