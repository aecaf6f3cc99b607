// SPDX-License-Identifier: GPL-2.0

//! Device memory and DMA handles, which regions are made with and which must outlive them.

use super::{contexts::provider, destroy, forward, handle, optional, present, refused, Creation};
use crate::{process, state, sys::*};
use check::model::{Attempt, Errno, Kind};
use core::ffi::{c_int, c_void};

/// Has `call` create an object of `kind` that needs only its context.
fn create<T>(
    verb: &str,
    kind: Kind,
    context: *mut ibv_context,
    attempt: Attempt,
    call: impl FnOnce() -> *mut T,
) -> *mut T {
    let uses = &[optional(context)];
    let creation = Creation {
        verb,
        uses,
        attempt,
    };
    let object = creation.run(call);
    if let Some(object) = optional(object) {
        state::record(|model, recorder| model.created(recorder, kind, object, uses[0], &[]));
    }
    object
}

pub(super) unsafe extern "C" fn alloc_dm(
    context: *mut ibv_context,
    asked: *mut ibv_alloc_dm_attr,
) -> *mut ibv_dm {
    let (kind, attempt) = (Kind::DeviceMemory, Attempt::DeviceMemory);
    // SAFETY: The verb's contract.
    create("ibv_alloc_dm", kind, context, attempt, || unsafe {
        provider!(context, alloc_dm(context, asked))
    })
}

pub(super) unsafe extern "C" fn free_dm(dm: *mut ibv_dm) -> c_int {
    // SAFETY: The verb's contract.
    destroy("ibv_free_dm", dm, || unsafe {
        provider!((*dm).context, free_dm(dm))
    })
}

/// It leaves the memory to the other processes that share it.
#[no_mangle]
unsafe extern "C" fn ibv_unimport_dm(dm: *mut ibv_dm) {
    if present("ibv_unimport_dm", dm) {
        state::note(|model, _| model.forget(handle(dm)));
        // SAFETY: The verb's contract.
        unsafe { forward!(ibv_unimport_dm(dm)) }
    }
}

#[no_mangle]
unsafe extern "C" fn ibv_dm_export_dmabuf_fd(dm: *mut ibv_dm) -> c_int {
    let verb = "ibv_dm_export_dmabuf_fd";
    if !present(verb, dm) {
        return -1;
    }
    // SAFETY: The verb's contract.
    let descriptor = unsafe { forward!(ibv_dm_export_dmabuf_fd(dm)) };
    if descriptor < 0 {
        refused(verb, None, Attempt::Other, Errno(process::errno()));
    }
    descriptor
}

/// Older headers lack the types of DMA handles.
#[no_mangle]
unsafe extern "C" fn ibv_alloc_dmah(context: *mut ibv_context, hints: *mut c_void) -> *mut c_void {
    let (kind, attempt) = (Kind::DmaHandle, Attempt::DmaHandle);
    // SAFETY: The verb's contract.
    create("ibv_alloc_dmah", kind, context, attempt, || unsafe {
        forward!(ibv_alloc_dmah(context, hints))
    })
}

#[no_mangle]
unsafe extern "C" fn ibv_dealloc_dmah(dma_handle: *mut c_void) -> c_int {
    // SAFETY: The verb's contract.
    destroy("ibv_dealloc_dmah", dma_handle, || unsafe {
        forward!(ibv_dealloc_dmah(dma_handle))
    })
}
