// SPDX-License-Identifier: GPL-2.0

//! Hooks for devices, PDs and address handles. Opening a device hooks its inline verbs too.

use super::{
    contexts::{replace, ContextCalls, CONTEXTS},
    destroy, destroy_in, forward, handle, memory, optional, polls,
    ports::port,
    posts, queues, Creation,
};
use crate::{driver, sanitizers, state, sys::*};
use check::{
    model::{Attempt, Kind, Limits},
    rules,
};
use core::{
    ffi::{c_int, CStr},
    mem::offset_of,
    ptr::null_mut,
};

/// The vendor ids of rxe and Ferrule, and of siw.
const SOFTWARE_VENDORS: [u32; 2] = [0xff_ffff, 0x62_6d74];

/// The extended operations, which precede `context`, if the library has those that the layer needs.
///
/// # Safety
///
/// `context` is open. With an older library the result's first members do not exist: use only those
/// from `alloc_null_mr` on.
unsafe fn extension(context: *mut ibv_context) -> Option<*mut verbs_context> {
    let all = context
        .wrapping_byte_sub(offset_of!(verbs_context, context))
        .cast::<verbs_context>();
    let needed = size_of::<verbs_context>() - offset_of!(verbs_context, alloc_null_mr);
    // SAFETY: By the contract, and that value of `abi_compat` says that `sz` is there.
    unsafe { ((*context).abi_compat as usize == usize::MAX && (*all).sz >= needed).then_some(all) }
}

/// # Safety
///
/// `context` has just been opened, and no other thread has it.
unsafe fn install_hooks(context: *mut ibv_context) {
    // SAFETY: By the contract, and only members from `alloc_null_mr` on are used.
    unsafe {
        let extended = extension(context);
        let ops = &mut (*context).ops;
        let calls = ContextCalls {
            ops: *ops,
            alloc_null_mr: extended.and_then(|all| (*all).alloc_null_mr),
            reg_dm_mr: extended.and_then(|all| (*all).reg_dm_mr),
            alloc_dm: extended.and_then(|all| (*all).alloc_dm),
            free_dm: extended.and_then(|all| (*all).free_dm),
            modify_cq: extended.and_then(|all| (*all).modify_cq),
            create_qp_ex: extended.and_then(|all| (*all).create_qp_ex),
            create_cq_ex: extended.and_then(|all| (*all).create_cq_ex),
            create_srq_ex: extended.and_then(|all| (*all).create_srq_ex),
            open_xrcd: extended.and_then(|all| (*all).open_xrcd),
            close_xrcd: extended.and_then(|all| (*all).close_xrcd),
        };
        if !CONTEXTS.set(handle(context), calls) {
            return;
        }
        replace(&mut ops.post_send, posts::post_send);
        replace(&mut ops.post_recv, posts::post_recv);
        replace(&mut ops.post_srq_recv, posts::post_srq_recv);
        replace(&mut ops.bind_mw, posts::bind_mw);
        replace(&mut ops.poll_cq, polls::poll_cq);
        replace(&mut ops.req_notify_cq, polls::req_notify_cq);
        replace(&mut ops.alloc_mw, memory::alloc_mw);
        replace(&mut ops.dealloc_mw, memory::dealloc_mw);
        if let Some(all) = extended {
            replace(&mut (*all).alloc_null_mr, memory::alloc_null_mr);
            replace(&mut (*all).reg_dm_mr, memory::reg_dm_mr);
            replace(&mut (*all).alloc_dm, super::device_memory::alloc_dm);
            replace(&mut (*all).free_dm, super::device_memory::free_dm);
            replace(&mut (*all).modify_cq, queues::modify_cq);
            replace(&mut (*all).create_qp_ex, queues::create_qp_ex);
            replace(&mut (*all).create_cq_ex, queues::create_cq_ex);
            replace(&mut (*all).create_srq_ex, queues::create_srq_ex);
            replace(&mut (*all).open_xrcd, super::xrc::open_xrcd);
            replace(&mut (*all).close_xrcd, super::xrc::close_xrcd);
        }
    }
}

/// # Safety
///
/// `context` is open.
unsafe fn limits(context: *mut ibv_context) -> Limits {
    let mut device = ibv_device_attr::default();
    // SAFETY: By the contract.
    let (result, transport) = unsafe {
        (
            forward!(ibv_query_device(context, &raw mut device)),
            (*(*context).device).transport_type,
        )
    };
    let limit = |value: c_int| {
        if result == 0 {
            value.max(0) as u64
        } else {
            u64::MAX
        }
    };
    Limits {
        max_qp: limit(device.max_qp),
        max_qp_wr: limit(device.max_qp_wr),
        max_sge: limit(device.max_sge),
        max_cq: limit(device.max_cq),
        max_cqe: limit(device.max_cqe),
        max_mr: limit(device.max_mr),
        max_mr_size: device.max_mr_size.max(limit(0)),
        max_pd: limit(device.max_pd),
        max_ah: limit(device.max_ah),
        max_srq: limit(device.max_srq),
        max_srq_wr: limit(device.max_srq_wr),
        max_srq_sge: limit(device.max_srq_sge),
        max_qp_rd_atom: limit(device.max_qp_rd_atom),
        max_qp_init_rd_atom: limit(device.max_qp_init_rd_atom),
        // SAFETY: By the contract.
        num_comp_vectors: unsafe { (*context).num_comp_vectors }.max(0) as u64,
        iwarp: transport == IBV_TRANSPORT_IWARP,
        software: SOFTWARE_VENDORS.contains(&device.vendor_id),
    }
}

#[no_mangle]
unsafe extern "C" fn ibv_query_device(
    context: *mut ibv_context,
    device: *mut ibv_device_attr,
) -> c_int {
    if !super::present("ibv_query_device", context) {
        return super::EINVAL;
    }
    // SAFETY: The verb's contract.
    unsafe { forward!(ibv_query_device(context, device)) }
}

#[no_mangle]
unsafe extern "C" fn ibv_open_device(device: *mut ibv_device) -> *mut ibv_context {
    let creation = Creation {
        verb: "ibv_open_device",
        uses: &[],
        attempt: Attempt::Other,
    };
    // SAFETY: The verb's contract.
    let context = creation.run(|| unsafe { forward!(ibv_open_device(device)) });
    if context.is_null() {
        return null_mut();
    }
    // SAFETY: The verb's contract, and the context is still this thread's alone.
    let (mut limits, link) = unsafe {
        install_hooks(context);
        (
            limits(context),
            CStr::from_ptr((*device).name.as_ptr()).to_bytes(),
        )
    };
    // SAFETY: The verb's contract.
    let file = unsafe { (*context).cmd_fd };
    super::waits::opened(file, link);
    state::tell(|state| {
        state
            .recorder
            .opened(link, driver::setting(link, "check_ignore", &mut [0; 256]));
        // With the rule for overruns off, the model must not refuse posts beyond `max_send_wr`.
        limits.software &= !state.recorder.ignores(&rules::SQ_OVERRUN);
        state.driver.opened(handle(context), file, link)?;
        state
            .model
            .opened(&mut state.recorder, handle(context), limits)
    });
    context
}

#[no_mangle]
unsafe extern "C" fn ibv_close_device(context: *mut ibv_context) -> c_int {
    if context.is_null() {
        super::present("ibv_close_device", context);
        return -1;
    }
    // SAFETY: The verb's contract. A provider's context starts with the extended one, whose size is
    // `sz` and whose end is `context`.
    let result = unsafe {
        let size = extension(context).map_or(size_of::<ibv_context>(), |all| (*all).sz);
        let block = context.wrapping_add(1).wrapping_byte_sub(size) as usize;
        destroy_in("ibv_close_device", handle(context), block, || {
            forward!(ibv_close_device(context))
        })
    };
    if result == 0 {
        // Do this even if the model has stopped. The drop releases the kernel's context, which can
        // be slow, so it happens outside the lock.
        drop(state::inspect(|state| {
            sanitizers::note(|ledger| ledger.closed(handle(context)));
            state.driver.closed(handle(context))
        }));
    }
    result
}

#[no_mangle]
unsafe extern "C" fn ibv_alloc_pd(context: *mut ibv_context) -> *mut ibv_pd {
    let uses = &[optional(context)];
    let creation = Creation {
        verb: "ibv_alloc_pd",
        uses,
        attempt: Attempt::Pd,
    };
    // SAFETY: The verb's contract.
    let pd = creation.run(|| unsafe { forward!(ibv_alloc_pd(context)) });
    if let Some(pd) = optional(pd) {
        state::record(|model, recorder| model.created(recorder, Kind::Pd, pd, uses[0], &[]));
    }
    pd
}

#[no_mangle]
unsafe extern "C" fn ibv_dealloc_pd(pd: *mut ibv_pd) -> c_int {
    // SAFETY: The verb's contract.
    destroy("ibv_dealloc_pd", pd, || unsafe {
        forward!(ibv_dealloc_pd(pd))
    })
}

#[no_mangle]
unsafe extern "C" fn ibv_create_ah(pd: *mut ibv_pd, address: *mut ibv_ah_attr) -> *mut ibv_ah {
    let (verb, uses) = ("ibv_create_ah", &[optional(pd)]);
    if !super::present(verb, pd) {
        return null_mut();
    }
    // SAFETY: The verb's contract.
    let (context, lacks_grh) = unsafe {
        let on_ethernet =
            || port((*pd).context, (*address).port_num).is_some_and(|port| port.ethernet);
        (
            optional((*pd).context),
            (*address).is_global == 0 && on_ethernet(),
        )
    };
    let creation = Creation {
        verb,
        uses: &[context],
        attempt: Attempt::Ah { lacks_grh },
    };
    // SAFETY: The verb's contract.
    let ah = creation.run(|| unsafe { forward!(ibv_create_ah(pd, address)) });
    if let Some(ah) = optional(ah) {
        state::record(|model, recorder| model.created(recorder, Kind::Ah, ah, context, uses));
    }
    ah
}

#[no_mangle]
unsafe extern "C" fn ibv_destroy_ah(ah: *mut ibv_ah) -> c_int {
    // SAFETY: The verb's contract.
    destroy("ibv_destroy_ah", ah, || unsafe {
        forward!(ibv_destroy_ah(ah))
    })
}
