// SPDX-License-Identifier: GPL-2.0

//! The sparse table in which a mirror keeps the pages it may use.
//!
//! An XArray holds leaves of 512 words, and a leaf exists only while it has a page. A word is zero,
//! or a page's address in the linear map with flags in its low bits.

use super::{wait_for_readers, Section, View};
use core::{
    ops::Range,
    ptr::{self, NonNull},
};
use kernel::{
    error::to_result,
    page::{PAGE_MASK, PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
    types::Opaque,
};

const LEAF_PAGES: usize = 512;

/// The aligned span of addresses that one leaf covers. A view or a snapshot stays inside one.
pub const LEAF_SIZE: usize = LEAF_PAGES * PAGE_SIZE;

/// New views may include the page.
pub(super) const VALID: usize = 1;
/// The process may write the page, so the device may too.
pub(super) const WRITABLE: usize = 2;

type Words = [usize; LEAF_PAGES];

/// A leaf that is in a table, or was while the current section or writer began.
#[derive(Clone, Copy)]
struct Leaf(NonNull<Words>);

impl Leaf {
    /// # Safety
    ///
    /// The leaf has not been freed.
    #[inline]
    unsafe fn get(self, slot: usize) -> usize {
        // SAFETY: The caller guarantees it, and the slot is in bounds. This is a `READ_ONCE`.
        unsafe { self.word(slot).read_volatile() }
    }

    /// # Safety
    ///
    /// The leaf has not been freed, and the caller is the table's writer.
    unsafe fn set(self, slot: usize, word: usize) {
        // SAFETY: As in `get`. This is a `WRITE_ONCE`.
        unsafe { self.word(slot).write_volatile(word) };
    }

    #[inline]
    fn word(self, slot: usize) -> *mut usize {
        let first = self.0.as_ptr().cast::<usize>();
        first.wrapping_add(slot % LEAF_PAGES)
    }
}

/// What [`PageTable::insert`] changed, in pages.
pub(super) struct Inserted {
    pub(super) new: usize,
    /// Those that were there, and became writable.
    pub(super) upgraded: usize,
}

/// Pages by user address.
///
/// One writer at a time, chosen by the owner's lock, calls the unsafe methods. The owner empties
/// the table before dropping it, or else leaks the leaves.
///
/// # Invariants
///
/// Each entry of `leaves` is an owned `KBox<Words>`, for the addresses from
/// `(origin + index) * LEAF_SIZE`. A word with [`VALID`] names a page that the process has mapped.
/// After the flag is cleared, the address stays, and so do the page and the leaf, until the
/// sections that could see the flag have ended.
#[pin_data]
pub(super) struct PageTable {
    #[pin]
    leaves: Opaque<bindings::xarray>,
    origin: usize,
}

impl PageTable {
    /// An empty table for addresses from `start`. Small indices keep the XArray shallow.
    pub(super) fn new(start: usize) -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `slot` is writable and pinned.
            leaves <- Opaque::ffi_init(|slot| unsafe { bindings::xa_init_accounted(slot) }),
            origin: start / LEAF_SIZE,
        })
    }

    #[inline]
    fn index(&self, address: usize) -> usize {
        (address / LEAF_SIZE).wrapping_sub(self.origin)
    }

    #[inline]
    fn leaf(&self, address: usize) -> Option<Leaf> {
        // SAFETY: The XArray is initialised, and looking up needs no lock.
        let leaf = unsafe { bindings::xa_load(self.leaves.get(), self.index(address)) };
        NonNull::new(leaf.cast()).map(Leaf)
    }

    /// Up to `len` bytes at `address`, as far as they are resident and in one leaf.
    #[inline]
    pub(super) fn view<'s>(
        &'s self,
        _: &'s Section<'_>,
        address: usize,
        len: usize,
        write: bool,
    ) -> Option<View<'s>> {
        let leaf = self.leaf(address)?;
        let need = if write { VALID | WRITABLE } else { VALID };
        let start = address % LEAF_SIZE;
        let limit = start + len.min(LEAF_SIZE - start);
        let mut end = start & PAGE_MASK;
        // SAFETY: By the invariant the leaf outlives the section.
        while end < limit && unsafe { leaf.get(end >> PAGE_SHIFT) } & need == need {
            end += PAGE_SIZE;
        }
        let len = end.min(limit).checked_sub(start).filter(|len| *len != 0)?;
        // SAFETY: Each page was valid during this section, so by the invariant it stays.
        Some(unsafe { View::blocks(leaf.word(0), PAGE_SHIFT as u32, start, len, write) })
    }

    /// Makes sure that there was a leaf for `address`. Allocates, so the writer must not call it.
    ///
    /// The caller goes on to [`PageTable::insert`] or [`PageTable::remove`] there, which frees the
    /// leaf if it stays empty.
    pub(super) fn prepare(&self, address: usize) -> Result {
        if self.leaf(address).is_some() {
            return Ok(());
        }
        let leaf = KBox::into_raw(KBox::<Words>::zeroed(GFP_KERNEL_ACCOUNT)?);
        let (leaves, index) = (self.leaves.get(), self.index(address));
        // SAFETY: The XArray is initialised and locks itself.
        // INVARIANT: The entry is a box with no valid word.
        to_result(unsafe { bindings::xa_insert_accounted(leaves, index, leaf.cast()) }).or_else(
            |error| {
                // SAFETY: The XArray did not take the box.
                drop(unsafe { KBox::from_raw(leaf) });
                (error == EBUSY).then_some(()).ok_or(error)
            },
        )
    }

    /// Enters `words`, zero ones aside, from `address` to the end of its leaf at most.
    ///
    /// Returns `None` if the leaf has gone since [`PageTable::prepare`].
    ///
    /// # Safety
    ///
    /// The caller is the writer. Each word is zero or names the page that the process has mapped at
    /// its address, with the right flags, and [`PageTable::remove`] will be called before that
    /// ends.
    pub(super) unsafe fn insert(&self, address: usize, words: &[usize]) -> Option<Inserted> {
        let leaf = self.leaf(address)?;
        let (mut new, mut upgraded) = (0, 0);
        for (slot, word) in ((address % LEAF_SIZE) >> PAGE_SHIFT..LEAF_PAGES).zip(words) {
            // SAFETY: Only the writer frees leaves.
            let old = unsafe { leaf.get(slot) };
            if word & !old & (VALID | WRITABLE) != 0 {
                *(if old == 0 { &mut new } else { &mut upgraded }) += 1;
                // SAFETY: As above. An old word names the same page, as it was not removed.
                unsafe { leaf.set(slot, *word) };
            }
        }
        if new == 0 {
            // SAFETY: The caller is the writer.
            unsafe { self.clear(leaf, self.index(address), 0..0) };
        }
        Some(Inserted { new, upgraded })
    }

    /// Frees the leaf for `address` if it is empty.
    ///
    /// # Safety
    ///
    /// The caller is the writer, and is in no section.
    pub(super) unsafe fn trim(&self, address: usize) {
        if let Some(leaf) = self.leaf(address) {
            // SAFETY: The caller guarantees it.
            unsafe { self.clear(leaf, self.index(address), 0..0) };
        }
    }

    /// Takes out the pages that `range` touches, and returns how many there were.
    ///
    /// On return no view includes them, and those that could be written are dirty.
    ///
    /// # Safety
    ///
    /// The caller is the writer, and is in no section. The pages are still mapped.
    pub(super) unsafe fn remove(&self, range: Range<usize>) -> usize {
        let start = range.start.max(self.origin * LEAF_SIZE);
        if start >= range.end {
            return 0;
        }
        let (first, end) = (start >> PAGE_SHIFT, range.end.div_ceil(PAGE_SIZE));
        let (mut index, last) = (self.index(start), self.index(range.end - 1));
        let mut removed = 0;
        while index <= last {
            // SAFETY: The XArray is initialised, and searching needs no lock.
            let leaf = unsafe { bindings::xa_find_present(self.leaves.get(), &mut index, last) };
            let Some(leaf) = NonNull::new(leaf.cast()).map(Leaf) else {
                break;
            };
            let base = (self.origin + index) * LEAF_PAGES;
            let slots = first.saturating_sub(base)..(end - base).min(LEAF_PAGES);
            // SAFETY: The caller guarantees it.
            removed += unsafe { self.clear(leaf, index, slots) };
            index += 1;
        }
        removed
    }

    /// Takes `slots` out of one leaf, and frees it if nothing is left.
    ///
    /// # Safety
    ///
    /// As for [`PageTable::remove`], and `leaf` is the entry at `index`.
    unsafe fn clear(&self, leaf: Leaf, index: usize, slots: Range<usize>) -> usize {
        // SAFETY: Only the writer frees leaves, and this one is freed after its last use.
        let get = |slot| unsafe { leaf.get(slot) };
        // SAFETY: As above.
        let set = |slot, word| unsafe { leaf.set(slot, word) };

        let mut removed = 0;
        for slot in slots.clone().filter(|slot| get(*slot) != 0) {
            set(slot, get(slot) & !VALID);
            removed += 1;
        }
        let empty = (slots.end..slots.start + LEAF_PAGES).all(|slot| get(slot % LEAF_PAGES) == 0);
        if empty {
            // SAFETY: The XArray is initialised and locks itself. Erasing allocates nothing.
            unsafe { bindings::xa_erase(self.leaves.get(), index) };
        } else if removed == 0 {
            return 0;
        }

        wait_for_readers();

        for slot in slots {
            let word = get(slot);
            if word & WRITABLE != 0 {
                // The CPU's dirty bit saw none of our writes.
                // SAFETY: The page is still mapped, which also keeps its file alive.
                unsafe {
                    let folio =
                        bindings::virt_to_folio(ptr::with_exposed_provenance(word & PAGE_MASK));
                    if !bindings::folio_test_dirty(folio) {
                        kernel::bindings::folio_mark_dirty(folio);
                    }
                }
            }
            set(slot, 0);
        }
        if empty {
            // SAFETY: By the invariant it is a box, and nobody can see it any more.
            drop(unsafe { KBox::from_raw(leaf.0.as_ptr()) });
        }
        removed
    }
}
