// SPDX-License-Identifier: GPL-2.0

//! The process behind a verb: its request, its reply, and the memory offered for it to map.

use super::SharedMemory;
use bindings::{ib_ucontext, ib_udata, rdma_user_mmap_entry};
use core::ptr::{from_mut, from_ref, null_mut};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        atomic::{Atomic, Full},
        Arc,
    },
    types::Opaque,
};
use zerocopy::Immutable;

/// An entry of a context's table of mappable offsets.
#[repr(C)]
struct Entry {
    raw: Opaque<rdma_user_mmap_entry>,
    memory: Arc<SharedMemory>,
}

/// The offers of one verbs object. They end with it, which is before its context ends.
///
/// # Invariants
///
/// Each pointer is null or an inserted [`Entry`] whose first reference this value owns.
pub(super) struct Offers([Atomic<*mut Entry>; 2]);

impl Offers {
    pub(super) fn new() -> Self {
        Self([Atomic::new(null_mut()), Atomic::new(null_mut())])
    }

    fn replace(slot: &Atomic<*mut Entry>, entry: *mut Entry) {
        // SAFETY: By the invariant the old entry is ours to remove, or null, which is allowed.
        unsafe { bindings::rdma_user_mmap_entry_remove(slot.xchg(entry, Full).cast()) };
    }
}

impl Drop for Offers {
    fn drop(&mut self) {
        for slot in &self.0 {
            Self::replace(slot, null_mut());
        }
    }
}

/// Where a process can map a [`SharedMemory`] from its context's file.
#[derive(Clone, Copy, Default)]
pub struct Offer {
    /// The offset for `mmap`.
    pub offset: u64,
    /// The exact length for `mmap`.
    pub len: usize,
}

/// The driver-specific part of a verb that a process called.
///
/// # Invariants
///
/// `udata` is the `driver_udata` of a call in progress, on an object that owns `offers`.
pub struct User<'a> {
    udata: *mut ib_udata,
    offers: &'a Offers,
}

impl<'a> User<'a> {
    /// # Safety
    ///
    /// `udata` is null, for a kernel caller, or the arguments meet the invariants for `'a`.
    pub(super) unsafe fn new(udata: *mut ib_udata, offers: &'a Offers) -> Option<Self> {
        (!udata.is_null()).then_some(Self { udata, offers })
    }

    /// Reads the request. A shorter one is `EINVAL`, and a longer one must end in zeroes.
    pub fn request<T: FromBytes + IntoBytes>(&self) -> Result<T> {
        let (mut request, len) = (T::new_zeroed(), size_of::<T>());
        let to = from_mut(&mut request).cast();
        // SAFETY: `udata` is valid, and any `len` bytes make a `T`.
        to_result(unsafe { bindings::_ib_copy_validate_udata_in(self.udata, to, len, len) })?;
        Ok(request)
    }

    /// Writes the reply, or fails with `EINVAL` if the process left too little room for it.
    pub fn reply<T: IntoBytes + Immutable>(&self, reply: &T) -> Result {
        let (from, len) = (from_ref(reply).cast(), size_of::<T>());
        // SAFETY: `udata` is valid, and all `len` bytes of a `T` are initialised.
        unsafe {
            if (*self.udata).outlen < len {
                return Err(EINVAL);
            }
            to_result(bindings::_ib_respond_udata(self.udata, from, len))
        }
    }

    /// Lets the process map `memory` for as long as the object lives.
    ///
    /// An object has the slots 0 and 1. An offer ends the previous one of its slot, but not the
    /// mappings that were made of it.
    pub fn offer(&self, slot: usize, memory: &Arc<SharedMemory>) -> Result<Offer> {
        let slot = self.offers.0.get(slot).ok_or(EINVAL)?;
        let len = memory.span().len();
        let entry = Entry {
            raw: Opaque::zeroed(),
            memory: memory.clone(),
        };
        let entry = KBox::new(entry, GFP_KERNEL_ACCOUNT)?;
        let raw = entry.raw.get();
        // SAFETY: The call belongs to a context. Once inserted, the entry stays where it is until
        // `mmap_free`.
        let page = unsafe {
            let context = bindings::ib_udata_context(self.udata);
            to_result(bindings::rdma_user_mmap_entry_insert(context, raw, len))?;
            (*raw).start_pgoff
        };
        Offers::replace(slot, KBox::into_raw(entry));
        let offset = (page as u64) << kernel::page::PAGE_SHIFT;
        Ok(Offer { offset, len })
    }
}

/// Adds the verbs of contexts to `ops`. A context has no state but its offers.
pub(super) fn add_ops(ops: &mut bindings::ib_device_ops) {
    extern "C" fn alloc(_: *mut ib_ucontext, _: *mut ib_udata) -> c_int {
        0
    }
    extern "C" fn nothing(_: *mut ib_ucontext) {}

    ops.size_ib_ucontext = size_of::<ib_ucontext>();
    ops.alloc_ucontext = Some(alloc);
    ops.dealloc_ucontext = Some(nothing);
    // Having it lets a device go while processes use it. They keep their pages, which are plain
    // memory, and their next verb fails.
    ops.disassociate_ucontext = Some(nothing);
    ops.mmap = Some(mmap);
    ops.mmap_free = Some(mmap_free);
}

/// # Safety
///
/// The core calls it with a context of ours and the area that is being set up.
unsafe extern "C" fn mmap(context: *mut ib_ucontext, vma: *mut bindings::vm_area_struct) -> c_int {
    // SAFETY: The caller guarantees the arguments. Every entry of the context is an `Entry`, and
    // the lookup holds it and checks that the area is shared and exactly as long as its memory.
    unsafe {
        let entry = bindings::rdma_user_mmap_entry_get(context, vma);
        if entry.is_null() {
            return EINVAL.to_errno();
        }
        let memory = &(*entry.cast::<Entry>()).memory;
        let result = bindings::vm_insert_vmalloc(vma, memory.span().as_ptr().cast());
        bindings::rdma_user_mmap_entry_put(entry);
        result
    }
}

/// # Safety
///
/// The core calls it when the last reference to an entry from [`User::offer`] is gone.
unsafe extern "C" fn mmap_free(entry: *mut rdma_user_mmap_entry) {
    // SAFETY: The caller guarantees it.
    drop(unsafe { KBox::from_raw(entry.cast::<Entry>()) });
}
