// SPDX-License-Identifier: GPL-2.0

//! Kernel memory that a process may map: where a software device keeps the rings of its queues.

use crate::{base::Span, mem::View, verbs::Mappable};
use core::ptr::NonNull;
use kernel::{
    alloc::allocator::Vmalloc,
    mm::virt::VmaNew,
    page::PAGE_SIZE,
    prelude::*,
    sync::{atomic::Atomic, Arc},
};

/// Zeroed whole pages, charged to the memory cgroup of the task that made them.
///
/// A process that maps them can rewrite them at any time, so they are reached only through
/// [`Span`]s and atomic words. The last reference may be dropped in process or softirq context.
///
/// # Invariants
///
/// `ptr` is a vmalloc area of `len` bytes that this value owns, and `len` is a multiple of a page.
pub struct SharedMemory {
    ptr: NonNull<u8>,
    len: usize,
}

// SAFETY: The memory is only accessed in ways that allow races, and may be freed by any thread.
unsafe impl Send for SharedMemory {}
// SAFETY: As above.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
    /// Allocates at least `len` bytes. Sleeps.
    pub fn new(len: usize) -> Result<Arc<Self>> {
        let len = len.max(1).checked_next_multiple_of(PAGE_SIZE);
        let len = len.ok_or(ENOMEM)?;
        // SAFETY: It has no preconditions beyond a context that may sleep.
        let ptr = NonNull::new(unsafe { bindings::vzalloc_account(len) }.cast()).ok_or(ENOMEM)?;
        // INVARIANT: It was just allocated with that length.
        Ok(Arc::new(Self { ptr, len }, GFP_KERNEL_ACCOUNT)?)
    }

    /// All of the memory.
    #[inline]
    pub fn span(&self) -> Span<'_> {
        // SAFETY: By the invariant the memory outlives the borrow.
        unsafe { Span::new(self.ptr.as_ptr(), self.len) }
    }

    /// `len` bytes from `offset` on, for a region whose memory this is.
    #[inline]
    pub fn view(&self, offset: usize, len: usize, writable: bool) -> Option<View<'_>> {
        offset.checked_add(len).filter(|end| *end <= self.len)?;
        // SAFETY: The bytes are within the memory, which outlives the borrow.
        Some(unsafe { View::linear(self.ptr.as_ptr() as usize + offset, len, writable) })
    }

    /// The 32-bit word at `OFFSET`, which must be aligned and lie in the first page.
    #[inline]
    pub fn word<const OFFSET: usize>(&self) -> &Atomic<u32> {
        const { assert!(OFFSET % 4 == 0 && OFFSET < PAGE_SIZE) };
        // SAFETY: The word is aligned and in bounds. Racing plain accesses are allowed by the
        // kernel's memory model.
        unsafe { Atomic::from_ptr(self.ptr.as_ptr().add(OFFSET).cast()) }
    }
}

impl Mappable for SharedMemory {
    fn size(&self) -> usize {
        self.len
    }

    fn map(&self, vma: &VmaNew) -> Result {
        vma.set_dontexpand();
        vma.set_dontdump();
        let vma = vma.set_mixedmap();
        for (offset, address) in (0..self.len).zip(vma.start()..vma.end()).step_by(PAGE_SIZE) {
            // SAFETY: The offset is within our vmalloc area, which outlives the borrow of the page.
            let page = unsafe { Vmalloc::to_page(self.ptr.add(offset)) };
            vma.vm_insert_page(address, &page)?;
        }
        Ok(())
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: We own the area. Mappings keep references of their own to its pages.
        unsafe { bindings::vfree(self.ptr.as_ptr().cast()) };
    }
}
