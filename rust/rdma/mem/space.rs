// SPDX-License-Identifier: GPL-2.0

//! Putting pages into a [`Mirror`].
//!
//! It takes three steps: make the process's own page tables have the pages, take a [`Snapshot`] of
//! them, and publish it unless it has been overtaken. The first is left to `get_user_pages`,
//! because `hmm_range_fault` holds the mmap lock across I/O and cannot wait for userfaultfd.
//!
//! C header: [`include/linux/hmm.h`](srctree/include/linux/hmm.h)

use super::{
    page_table::{VALID, WRITABLE},
    Mirror, Observer, LEAF_SIZE,
};
use core::{mem::forget, ops::Range};
use kernel::{
    error::to_result,
    mm::MmWithUser,
    page::{PAGE_MASK, PAGE_SIZE},
    prelude::*,
    sync::{aref::ARef, atomic::Relaxed},
    types::Opaque,
};

const PFN_VALID: usize = bindings::HMM_PFN_VALID;
const PFN_WRITE: usize = bindings::HMM_PFN_WRITE;
const PFN_ERROR: usize = bindings::HMM_PFN_ERROR;

/// A mirror whose address space is being kept alive. Every method sleeps.
///
/// If the process has exited meanwhile, dropping this tears its address space down, so hold no
/// lock.
///
/// # Invariants
///
/// `mm` is the address space that the notifier of `mirror` was subscribed to.
pub struct Space<'a, T> {
    mirror: &'a Mirror<T>,
    mm: ARef<MmWithUser>,
}

impl<'a, T: Observer> Space<'a, T> {
    /// # Safety
    ///
    /// The arguments meet the type's invariants.
    pub(super) unsafe fn new(mirror: &'a Mirror<T>, mm: ARef<MmWithUser>) -> Self {
        Self { mirror, mm }
    }

    /// Runs `f` with its allocations charged to the process's memory cgroup.
    pub fn charged<R>(&self, f: impl FnOnce() -> R) -> R {
        let mut charge = bindings::rdma_charge::default();
        // SAFETY: The address space is live.
        unsafe { bindings::charge_to_mm(&mut charge, self.mm.as_raw()) };
        let result = f();
        // SAFETY: This task began the charge, and any that `f` began has ended.
        unsafe { bindings::charge_end(&mut charge) };
        result
    }

    /// The whole pages of `range` that share a mapping and a leaf with `address`, and are mirrored.
    ///
    /// # Safety
    ///
    /// The caller holds the mmap lock.
    unsafe fn clamp(&self, address: usize, range: &Range<usize>) -> Result<Range<usize>> {
        let (mut start, mut end) = (0, 0);
        // SAFETY: The caller guarantees it.
        if !unsafe { bindings::vma_bounds(self.mm.as_raw(), address, &mut start, &mut end) } {
            return Err(EFAULT);
        }
        let (leaf, mirrored) = (address - address % LEAF_SIZE, &self.mirror.range);
        let start = start.max(leaf).max(mirrored.start).max(range.start);
        let end = end.min(leaf + LEAF_SIZE).min(mirrored.end).min(range.end);
        let pages = start & PAGE_MASK..end.next_multiple_of(PAGE_SIZE);
        pages.contains(&address).then_some(pages).ok_or(EFAULT)
    }

    /// Faults in what can be had without waiting, of the part of `range` that a snapshot around
    /// `address` covers. It stops at the first page that would wait or fail.
    pub fn populate(&self, address: usize, range: &Range<usize>, write: bool) {
        let _lock = self.mm.mmap_read_lock();
        // SAFETY: We hold the lock.
        let Ok(range) = (unsafe { self.clamp(address, range) }) else {
            return;
        };
        let page = address & PAGE_MASK;
        for part in [page..range.end, range.start..page] {
            let (mm, pages) = (self.mm.as_raw(), part.len() / PAGE_SIZE);
            // SAFETY: We hold the lock, and without `locked` the call never drops it.
            unsafe {
                bindings::fault_in_remote(mm, part.start, pages, write, core::ptr::null_mut())
            };
        }
    }

    /// Faults in the page at `address`, however long I/O or userfaultfd takes.
    ///
    /// Fails with `EINTR` on a signal, or after `patience_ms` in a sleep that can be interrupted.
    /// A process then has a signal pending, and should restart its system call.
    pub fn wait_for(&self, address: usize, write: bool, patience_ms: u32) -> Result {
        let alarm = Opaque::<bindings::rdma_alarm>::uninit();
        let lock = self.mm.mmap_read_lock();
        let (mm, mut locked) = (self.mm.as_raw(), 1);
        // SAFETY: The alarm stays in place until it is cleared. We hold the lock, and `locked` says
        // whether we still do afterwards.
        let pages = unsafe {
            bindings::alarm_set(alarm.get(), patience_ms);
            let pages = bindings::fault_in_remote(mm, address & PAGE_MASK, 1, write, &mut locked);
            bindings::alarm_clear(alarm.get());
            pages
        };
        if locked == 0 {
            forget(lock);
        }
        to_result(pages as c_int)
    }

    /// Reads the page tables for the part of `range` that shares a mapping and a leaf with
    /// `address`.
    ///
    /// Pages will be writable only if `writable`. Fails with `EFAULT` if nothing usable is mapped
    /// at `address`, and with `EAGAIN` if an invalidation got in the way.
    pub fn snapshot(
        &self,
        address: usize,
        range: &Range<usize>,
        writable: bool,
    ) -> Result<Snapshot<'_, T>> {
        let capacity = range.len().min(LEAF_SIZE) / PAGE_SIZE + 2;
        let mut words = KVec::with_capacity(capacity.min(LEAF_SIZE / PAGE_SIZE), GFP_KERNEL)?;
        let notifier = self.mirror.notifier.get();
        // An invalidation is either counted after this line, or is waited for on the next.
        let since = self.mirror.state.lock().invalidations;
        // SAFETY: By the invariant the notifier's address space is live.
        let sequence = unsafe { bindings::mmu_interval_read_begin(notifier) };

        let _lock = self.mm.mmap_read_lock();
        // SAFETY: We hold the lock.
        let range = unsafe { self.clamp(address, range) }?;
        words.resize(range.len() / PAGE_SIZE, 0, GFP_KERNEL)?;
        let mut walk = bindings::hmm_range {
            notifier,
            // The walk would give up on any newer number, whereas `publish` looks at the ranges.
            // SAFETY: The notifier is valid, and this is a `READ_ONCE`.
            notifier_seq: unsafe { (&raw const (*notifier).invalidate_seq).read_volatile() },
            start: range.start,
            end: range.end,
            hmm_pfns: words.as_mut_ptr(),
            ..Default::default()
        };
        // SAFETY: We hold the lock, and there is a word for each page.
        to_result(unsafe { bindings::hmm_range_fault(&mut walk) }).map_err(|error| {
            if error == EBUSY {
                EAGAIN
            } else {
                error
            }
        })?;

        let wanted = (address - range.start) / PAGE_SIZE;
        for (index, word) in words.iter_mut().enumerate() {
            let pfn = core::mem::take(word);
            if pfn & PFN_VALID != 0 {
                // SAFETY: A valid entry has a `struct page`.
                let page = unsafe { bindings::hmm_pfn_to_virt(pfn) }.expose_provenance();
                let write = writable && pfn & PFN_WRITE != 0;
                if page != 0 {
                    *word = page | VALID | if write { WRITABLE } else { 0 };
                }
            }
            let unusable = *word == 0 && pfn & (PFN_VALID | PFN_ERROR) != 0;
            if index == wanted && unusable {
                return Err(EFAULT);
            }
        }
        // INVARIANT: Established above.
        Ok(Snapshot {
            mirror: self.mirror,
            range,
            words,
            since,
            sequence,
        })
    }
}

/// The pages that a range had a moment ago.
///
/// # Invariants
///
/// `range` is mirrored and in one leaf. `words` has a page-table word for each of its pages, read
/// after invalidation number `since` was next and `sequence` was current.
pub struct Snapshot<'a, T> {
    mirror: &'a Mirror<T>,
    range: Range<usize>,
    words: KVec<usize>,
    since: usize,
    sequence: c_ulong,
}

impl<T: Observer> Snapshot<'_, T> {
    /// The pages covered.
    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    /// Where the pages that are present with that right end, going up from `address`.
    pub fn present_until(&self, address: usize, write: bool) -> usize {
        let need = if write { VALID | WRITABLE } else { VALID };
        let first = address.wrapping_sub(self.range.start) / PAGE_SIZE;
        let words = self.words.iter().skip(first);
        (address & PAGE_MASK) + words.take_while(|word| *word & need == need).count() * PAGE_SIZE
    }

    /// Makes the pages resident, and returns how many are new or newly writable.
    ///
    /// Fails with `EAGAIN` if the snapshot is stale, and with `EFAULT` if the subscription ended.
    pub fn publish(self) -> Result<usize> {
        let (mirror, start) = (self.mirror, self.range.start);
        mirror.table.prepare(start)?;
        let state = mirror.state.lock();
        // SAFETY: We hold the lock under which the callback sets the sequence number.
        let moved =
            unsafe { bindings::mmu_interval_read_retry(mirror.notifier.get(), self.sequence) };
        let stale = moved && state.touched(self.since, &self.range);
        if stale || state.mm.is_none() {
            // SAFETY: We hold the lock and may sleep, so we are in no section.
            unsafe { mirror.table.trim(start) };
            return Err(if stale { EAGAIN } else { EFAULT });
        }
        // SAFETY: We hold the lock. No invalidation has touched the range since the words were
        // read, and the notifier is subscribed, so the next one removes them.
        let (new, upgraded) = unsafe { mirror.table.insert(start, &self.words) }.ok_or(EAGAIN)?;
        mirror.resident.add(new, Relaxed);
        Ok(new + upgraded)
    }
}
