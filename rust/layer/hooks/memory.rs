// SPDX-License-Identifier: GPL-2.0

//! Memory regions and windows.

use super::{
    contexts::provider, destroy, failure, forward, frees, handle, optional, present, refused,
    Creation,
};
use crate::{sanitizers, state, sys::*};
use check::model::{Attempt, Kind, Region};
use core::{
    ffi::{c_int, c_uint, c_void},
    ptr::null_mut,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

/// What a registration asks for.
struct Asked {
    pd: *mut ibv_pd,
    /// None for a dma-buf and for device memory.
    address: Option<u64>,
    length: usize,
    iova: u64,
    access: c_uint,
}

/// Tells a sanitizer's ledger of a registration, which keeps its old `access` if it is given none.
fn lend(
    ledger: &mut sanitizers::Ledger,
    mr: &ibv_mr,
    region: &Region,
    access: Option<c_uint>,
) -> check::model::Result {
    let Some(address) = region.address else {
        return Ok(());
    };
    // A window may give a peer rights that its region lacks.
    let open = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND;
    let (peers_write, on_demand) = match (access, ledger.region(handle(mr))) {
        (Some(access), _) => (access & open != 0, access & IBV_ACCESS_ON_DEMAND != 0),
        (None, Some(old)) => (old.peers_write, old.on_demand),
        (None, None) => return Ok(()),
    };
    let registration = sanitizers::Registration {
        context: region.context,
        // SAFETY: A region's context is open.
        device: handle(unsafe { (*mr.context).device }),
        rkey: mr.rkey,
        iova: region.iova,
        bytes: check::model::Extent::new(address, region.length),
        peers_write,
        on_demand,
    };
    ledger.registered(handle(mr), registration)
}

impl Asked {
    fn of_memory(
        pd: *mut ibv_pd,
        address: *mut c_void,
        length: usize,
        iova: u64,
        access: c_uint,
    ) -> Self {
        let address = Some(address as u64);
        Self {
            pd,
            address,
            length,
            iova,
            access,
        }
    }

    fn is_remotely_writable(&self) -> bool {
        self.access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) != 0
    }

    fn attempt(&self) -> Attempt {
        let lacks_local_write =
            self.is_remotely_writable() && self.access & IBV_ACCESS_LOCAL_WRITE == 0;
        Attempt::Region {
            length: self.length as u64,
            lacks_local_write,
        }
    }

    /// Has `call` register it.
    ///
    /// # Safety
    ///
    /// `call` returns a region or a null pointer.
    unsafe fn register(&self, verb: &str, call: impl FnOnce() -> *mut ibv_mr) -> *mut ibv_mr {
        let mr = Creation {
            verb,
            uses: &[optional(self.pd)],
            attempt: self.attempt(),
        }
        .run(call);
        // SAFETY: By the contract.
        if let Some(made) = unsafe { mr.as_ref() } {
            let region = Region {
                context: handle(made.context),
                pd: handle(self.pd),
                key: made.lkey,
                iova: self.iova,
                address: self.address,
                length: self.length as u64,
                writable: self.access & IBV_ACCESS_LOCAL_WRITE != 0,
            };
            if let Some(address) = self.address {
                frees::follow(address, handle(mr));
            }
            // Devices differ in which addresses such a region has, so the model is not told them.
            let zero_based = self.access & IBV_ACCESS_ZERO_BASED != 0 && self.iova != 0;
            state::record(|model, recorder| {
                if zero_based {
                    return model.registered_opaque(
                        recorder,
                        handle(mr),
                        region.context,
                        region.pd,
                    );
                }
                sanitizers::with_ledger(|ledger| lend(ledger, made, &region, Some(self.access)));
                model.registered(recorder, handle(mr), region)
            });
        }
        mr
    }
}

#[no_mangle]
unsafe extern "C" fn ibv_reg_mr_iova2(
    pd: *mut ibv_pd,
    address: *mut c_void,
    length: usize,
    iova: u64,
    access: c_uint,
) -> *mut ibv_mr {
    let asked = Asked::of_memory(pd, address, length, iova, access);
    // SAFETY: The verb's contract.
    unsafe {
        asked.register("ibv_reg_mr", || {
            forward!(ibv_reg_mr_iova2(pd, address, length, iova, access))
        })
    }
}

/// The library's own makes the same call, and the model would be told twice.
#[no_mangle]
unsafe extern "C" fn ibv_reg_mr_iova(
    pd: *mut ibv_pd,
    address: *mut c_void,
    length: usize,
    iova: u64,
    access: c_uint,
) -> *mut ibv_mr {
    // SAFETY: The verb's contract.
    unsafe { ibv_reg_mr_iova2(pd, address, length, iova, access) }
}

/// As [`ibv_reg_mr_iova`].
#[no_mangle]
unsafe extern "C" fn ibv_reg_mr(
    pd: *mut ibv_pd,
    address: *mut c_void,
    length: usize,
    access: c_uint,
) -> *mut ibv_mr {
    // SAFETY: The verb's contract.
    unsafe { ibv_reg_mr_iova2(pd, address, length, address as u64, access) }
}

#[no_mangle]
unsafe extern "C" fn ibv_reg_dmabuf_mr(
    pd: *mut ibv_pd,
    offset: u64,
    length: usize,
    iova: u64,
    fd: c_int,
    access: c_uint,
) -> *mut ibv_mr {
    let asked = Asked {
        pd,
        address: None,
        length,
        iova,
        access,
    };
    // SAFETY: The verb's contract.
    unsafe {
        asked.register("ibv_reg_dmabuf_mr", || {
            forward!(ibv_reg_dmabuf_mr(pd, offset, length, iova, fd, access))
        })
    }
}

/// The first members of `ibv_mr_init_attr`, which older headers lack.
#[repr(C)]
struct MrInit {
    length: usize,
    access: c_uint,
    comp_mask: u64,
    iova: u64,
    address: *mut c_void,
    _fd: c_int,
    _fd_offset: u64,
    dma_handle: *mut c_void,
}

const WITH_IOVA: u64 = 1 << 0;
const WITH_ADDRESS: u64 = 1 << 1;
const WITH_DMA_HANDLE: u64 = 1 << 4;

#[no_mangle]
unsafe extern "C" fn ibv_reg_mr_ex(pd: *mut ibv_pd, init: *mut MrInit) -> *mut ibv_mr {
    // SAFETY: The verb's contract.
    unsafe {
        let has = |bit| (*init).comp_mask & bit != 0;
        let address = has(WITH_ADDRESS).then(|| (*init).address as u64);
        let asked = Asked {
            pd,
            address,
            length: (*init).length,
            iova: if has(WITH_IOVA) {
                (*init).iova
            } else {
                address.unwrap_or(0)
            },
            access: (*init).access,
        };
        let dma_handle = if has(WITH_DMA_HANDLE) {
            (*init).dma_handle
        } else {
            null_mut()
        };
        let verb = "ibv_reg_mr_ex";
        needing(verb, dma_handle, || {
            asked.register(verb, || forward!(ibv_reg_mr_ex(pd, init)))
        })
    }
}

#[no_mangle]
unsafe extern "C" fn ibv_rereg_mr(
    mr: *mut ibv_mr,
    flags: c_uint,
    pd: *mut ibv_pd,
    address: *mut c_void,
    length: usize,
    access: c_uint,
) -> c_int {
    let verb = "ibv_rereg_mr";
    if !present(verb, mr) {
        return IBV_REREG_MR_ERR_INPUT;
    }
    // SAFETY: The verb's contract.
    let (former, result, key) = unsafe {
        (
            (*mr).addr as u64,
            forward!(ibv_rereg_mr(mr, flags, pd, address, length, access)),
            (*mr).lkey,
        )
    };
    if result != 0 {
        refused(verb, None, Attempt::Other, failure(-1));
    } else if flags & IBV_REREG_MR_CHANGE_TRANSLATION != 0 {
        frees::unfollow(former);
        frees::follow(address as u64, handle(mr));
    }
    state::record(|model, recorder| {
        let Some(mut region) = model.region(handle(mr)) else {
            return Ok(());
        };
        // After most failures, what has become of the region is not defined.
        if result != 0 {
            model.forget(handle(mr));
            sanitizers::note(|ledger| ledger.destroyed(handle(mr)));
            return Ok(());
        }
        region.key = key;
        if flags & IBV_REREG_MR_CHANGE_TRANSLATION != 0 {
            (region.iova, region.length) = (address as u64, length as u64);
            region.address = Some(region.iova);
        }
        if flags & IBV_REREG_MR_CHANGE_PD != 0 {
            region.pd = handle(pd);
        }
        if flags & IBV_REREG_MR_CHANGE_ACCESS != 0 {
            region.writable = access & IBV_ACCESS_LOCAL_WRITE != 0;
        }
        let access = (flags & IBV_REREG_MR_CHANGE_ACCESS != 0).then_some(access);
        // SAFETY: The verb's contract.
        sanitizers::with_ledger(|ledger| lend(ledger, unsafe { &*mr }, &region, access));
        model.registered(recorder, handle(mr), region)
    });
    result
}

#[no_mangle]
unsafe extern "C" fn ibv_dereg_mr(mr: *mut ibv_mr) -> c_int {
    // SAFETY: The verb's contract, and `destroy` has found that the region is still there.
    destroy("ibv_dereg_mr", mr, || unsafe {
        frees::unfollow((*mr).addr as u64);
        forward!(ibv_dereg_mr(mr))
    })
}

#[no_mangle]
unsafe extern "C" fn ibv_fork_init() -> c_int {
    static CALLED: AtomicBool = AtomicBool::new(false);
    // Only the first call does anything. A program that makes no other is not to be checked.
    if !CALLED.swap(true, Relaxed) && state::is_active() {
        state::note(|model, recorder| model.preparing_for_fork(recorder));
    }
    // SAFETY: The verb's contract.
    unsafe { forward!(ibv_fork_init()) }
}

pub(super) unsafe extern "C" fn alloc_null_mr(pd: *mut ibv_pd) -> *mut ibv_mr {
    let creation = Creation {
        verb: "ibv_alloc_null_mr",
        uses: &[optional(pd)],
        attempt: Attempt::Other,
    };
    // SAFETY: The verb's contract.
    let mr = creation.run(|| unsafe { provider!((*pd).context, alloc_null_mr(pd)) });
    // SAFETY: The verb's contract.
    if let Some(made) = unsafe { mr.as_ref() } {
        let context = handle(made.context);
        state::record(|model, recorder| {
            model.registered_null(recorder, handle(mr), context, handle(pd), made.lkey)
        });
    }
    mr
}

/// Has `register` make a region that `needed`, if it is not null, must outlive.
fn needing<T>(verb: &str, needed: *mut T, register: impl FnOnce() -> *mut ibv_mr) -> *mut ibv_mr {
    let Some(needed) = optional(needed) else {
        return register();
    };
    if !super::usable(verb, &[Some(needed)]) {
        return null_mut();
    }
    let mr = register();
    if let Some(mr) = optional(mr) {
        state::note(|model, _| model.depends(mr, needed));
    }
    mr
}

pub(super) unsafe extern "C" fn reg_dm_mr(
    pd: *mut ibv_pd,
    dm: *mut ibv_dm,
    offset: u64,
    length: usize,
    access: c_uint,
) -> *mut ibv_mr {
    let verb = "ibv_reg_dm_mr";
    // The kernel takes only zero-based regions of device memory.
    let asked = Asked {
        pd,
        address: None,
        length,
        iova: 0,
        access,
    };
    // SAFETY: The verb's contract.
    needing(verb, dm, || unsafe {
        asked.register(verb, || {
            provider!((*pd).context, reg_dm_mr(pd, dm, offset, length, access))
        })
    })
}

pub(super) unsafe extern "C" fn alloc_mw(pd: *mut ibv_pd, kind: ibv_mw_type) -> *mut ibv_mw {
    let uses = &[optional(pd)];
    let creation = Creation {
        verb: "ibv_alloc_mw",
        uses,
        attempt: Attempt::Other,
    };
    // SAFETY: The verb's contract.
    let context = unsafe { (*pd).context };
    // SAFETY: The verb's contract.
    let mw = creation.run(|| unsafe { provider!(context, ops.alloc_mw(pd, kind)) });
    if let Some(mw) = optional(mw) {
        state::record(|model, recorder| {
            model.created(recorder, Kind::Window, mw, optional(context), uses)
        });
    }
    mw
}

pub(super) unsafe extern "C" fn dealloc_mw(mw: *mut ibv_mw) -> c_int {
    // SAFETY: The verb's contract.
    destroy("ibv_dealloc_mw", mw, || unsafe {
        provider!((*mw).context, ops.dealloc_mw(mw))
    })
}
