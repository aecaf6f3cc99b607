// SPDX-License-Identifier: GPL-2.0

//! Creating, changing and destroying CQs, shared receive queues and queue pairs.

use super::{
    apply, builder,
    contexts::provider,
    cursor, destroy, failure, forward, handle, optional,
    ports::{looped_back, mtu_bytes, port},
    present, refused, Creation, EINVAL,
};
use crate::{faults, process, sanitizers, state, sys::*};
use check::model::{Attempt, Capacity, Change, Kind, NewQp, QpState, QpType};
use core::ffi::{c_int, c_uint, c_void};

#[no_mangle]
unsafe extern "C" fn ibv_create_cq(
    context: *mut ibv_context,
    entries: c_int,
    cookie: *mut c_void,
    channel: *mut ibv_comp_channel,
    vector: c_int,
) -> *mut ibv_cq {
    let creation = Creation {
        verb: "ibv_create_cq",
        uses: &[optional(context), optional(channel)],
        attempt: Attempt::CqOnVector(entries.max(0) as u64, vector.max(0) as u64),
    };
    // SAFETY: The verb's contract.
    let cq = creation
        .run(|| unsafe { forward!(ibv_create_cq(context, entries, cookie, channel, vector)) });
    // SAFETY: The verb's contract.
    if let Some(entries) = unsafe { cq.as_ref() }.map(|cq| cq.cqe as u32) {
        // SAFETY: The verb's contract.
        unsafe { super::waits::created(cq) };
        state::record(|model, recorder| {
            model.created_cq(
                recorder,
                handle(cq),
                handle(context),
                optional(channel),
                entries,
            )
        });
    }
    cq
}

pub(super) unsafe extern "C" fn create_cq_ex(
    context: *mut ibv_context,
    asked: *mut ibv_cq_init_attr_ex,
) -> *mut ibv_cq_ex {
    // SAFETY: The verb's contract. An older program's attributes are shorter, so they are changed
    // in place and not copied.
    unsafe {
        let (channel, flags) = (optional((*asked).channel), (*asked).wc_flags);
        let creation = Creation {
            verb: "ibv_create_cq_ex",
            uses: &[optional(context), channel],
            attempt: Attempt::CqOnVector((*asked).cqe.into(), (*asked).comp_vector.into()),
        };
        let cq = creation.run(|| {
            // Only its queue pair's number tells which request a completion is of.
            if flags & u64::from(IBV_WC_EX_WITH_QP_NUM) != 0 {
                return provider!(context, create_cq_ex(context, asked));
            }
            (*asked).wc_flags |= u64::from(IBV_WC_EX_WITH_QP_NUM);
            let cq = provider!(context, create_cq_ex(context, asked));
            (*asked).wc_flags = flags;
            cq
        });
        if !cq.is_null() && cursor::install_hooks(cq, flags) {
            super::waits::created(cq.cast());
            let entries = (*cq).cqe as u32;
            let lossy = (*asked).comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS != 0
                && (*asked).flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN != 0;
            state::record(|model, recorder| {
                // No rule can count on the completions of a queue that may lose some.
                if lossy {
                    return model.created(
                        recorder,
                        Kind::Cq,
                        handle(cq),
                        optional(context),
                        &[channel],
                    );
                }
                model.created_cq(recorder, handle(cq), handle(context), channel, entries)
            });
        }
        cq
    }
}

#[no_mangle]
unsafe extern "C" fn ibv_resize_cq(cq: *mut ibv_cq, entries: c_int) -> c_int {
    let verb = "ibv_resize_cq";
    if !present(verb, cq) {
        return EINVAL;
    }
    if faults::creation_fails(verb) {
        return process::errno();
    }
    // SAFETY: The verb's contract.
    let (result, granted) = unsafe { (forward!(ibv_resize_cq(cq, entries)), (*cq).cqe as u32) };
    if result == 0 {
        state::note(|model, _| model.resized_cq(handle(cq), granted));
    } else {
        refused(
            verb,
            optional(cq),
            Attempt::Cq(entries.max(0) as u64),
            failure(result),
        );
    }
    result
}

pub(super) unsafe extern "C" fn modify_cq(
    cq: *mut ibv_cq,
    asked: *mut ibv_modify_cq_attr,
) -> c_int {
    // SAFETY: The verb's contract.
    super::apply("ibv_modify_cq", cq, || unsafe {
        provider!((*cq).context, modify_cq(cq, asked))
    })
}

#[no_mangle]
unsafe extern "C" fn ibv_destroy_cq(cq: *mut ibv_cq) -> c_int {
    // SAFETY: The verb's contract.
    destroy("ibv_destroy_cq", cq, || unsafe {
        forward!(ibv_destroy_cq(cq))
    })
}

#[no_mangle]
unsafe extern "C" fn ibv_create_srq(
    pd: *mut ibv_pd,
    asked: *mut ibv_srq_init_attr,
) -> *mut ibv_srq {
    // SAFETY: The verb's contract. It writes back what it has granted.
    unsafe {
        let size = || ((*asked).attr.max_wr, (*asked).attr.max_sge);
        let attempt = Attempt::Srq(size().0, size().1);
        let creation = Creation {
            verb: "ibv_create_srq",
            uses: &[optional(pd)],
            attempt,
        };
        let srq = creation.run(|| forward!(ibv_create_srq(pd, asked)));
        if !srq.is_null() {
            let (context, size) = (handle((*srq).context), size());
            state::record(|model, recorder| {
                model.created_srq(recorder, handle(srq), context, handle(pd), size)
            });
        }
        srq
    }
}

/// The model does not follow the receives of a queue for tag matching.
pub(super) unsafe extern "C" fn create_srq_ex(
    context: *mut ibv_context,
    asked: *mut ibv_srq_init_attr_ex,
) -> *mut ibv_srq {
    // SAFETY: The verb's contract, by which `comp_mask` says which members there are.
    unsafe {
        let has = |bit| (*asked).comp_mask & bit != 0;
        let pd = if has(IBV_SRQ_INIT_ATTR_PD) {
            optional((*asked).pd)
        } else {
            None
        };
        let cq = if has(IBV_SRQ_INIT_ATTR_CQ) {
            optional((*asked).cq)
        } else {
            None
        };
        let domain = has(IBV_SRQ_INIT_ATTR_XRCD)
            .then(|| (*asked).xrcd)
            .and_then(|xrcd| optional(xrcd));
        let kind = if has(IBV_SRQ_INIT_ATTR_TYPE) {
            (*asked).srq_type
        } else {
            IBV_SRQT_BASIC
        };
        let uses = &[optional(context), pd, cq];
        let attempt = Attempt::Srq((*asked).attr.max_wr, (*asked).attr.max_sge);
        let creation = Creation {
            verb: "ibv_create_srq_ex",
            uses,
            attempt,
        };
        let srq = creation.run(|| provider!(context, create_srq_ex(context, asked)));
        if let Some(srq) = optional(srq) {
            state::record(|model, recorder| {
                let size = ((*asked).attr.max_wr, (*asked).attr.max_sge);
                let (Some(pd), IBV_SRQT_BASIC | IBV_SRQT_XRC) = (pd, kind) else {
                    return model.created(recorder, Kind::Srq, srq, uses[0], &uses[1..]);
                };
                model.created_srq(recorder, srq, handle(context), pd, size)?;
                if let (IBV_SRQT_XRC, Some(cq), Some(domain)) = (kind, cq, domain) {
                    model.made_xrc(srq, cq)?;
                    model.depends(srq, domain);
                }
                Ok(())
            });
        }
        srq
    }
}

#[no_mangle]
unsafe extern "C" fn ibv_modify_srq(
    srq: *mut ibv_srq,
    asked: *mut ibv_srq_attr,
    mask: c_uint,
) -> c_int {
    let verb = "ibv_modify_srq";
    if !present(verb, srq) {
        return EINVAL;
    }
    // SAFETY: The verb's contract.
    let result = unsafe { forward!(ibv_modify_srq(srq, asked, mask)) };
    if result != 0 {
        refused(verb, None, Attempt::Other, failure(result));
    } else if mask & IBV_SRQ_MAX_WR != 0 {
        // SAFETY: The verb's contract.
        let max_wr = unsafe { (*asked).max_wr };
        state::note(|model, _| model.resized_srq(handle(srq), max_wr));
    }
    result
}

#[no_mangle]
unsafe extern "C" fn ibv_destroy_srq(srq: *mut ibv_srq) -> c_int {
    // SAFETY: The verb's contract.
    destroy("ibv_destroy_srq", srq, || unsafe {
        forward!(ibv_destroy_srq(srq))
    })
}

fn capacity(cap: ibv_qp_cap) -> Capacity {
    Capacity {
        max_send_wr: cap.max_send_wr,
        max_recv_wr: cap.max_recv_wr,
        max_send_sge: cap.max_send_sge,
        max_recv_sge: cap.max_recv_sge,
        max_inline_data: cap.max_inline_data,
    }
}

/// Has `call` create a queue pair, and write back to `asked` what it has granted.
///
/// # Safety
///
/// `asked` is valid, and `call` returns a queue pair or a null pointer.
unsafe fn create_qp(
    verb: &str,
    owner: *const c_void,
    pd: *mut ibv_pd,
    asked: *mut ibv_qp_init_attr,
    call: impl FnOnce() -> *mut ibv_qp,
) -> *mut ibv_qp {
    // SAFETY: By the contract.
    let before = unsafe { *asked };
    let (service, sends, receives) = match before.qp_type {
        IBV_QPT_RC => (QpType::Rc, true, true),
        IBV_QPT_UC => (QpType::Uc, true, true),
        IBV_QPT_UD => (QpType::Ud, true, true),
        other => (QpType::Other, other == IBV_QPT_XRC_SEND, false),
    };
    let pd = optional(pd);
    let send_cq = if sends {
        optional(before.send_cq)
    } else {
        None
    };
    let [recv_cq, srq] = if receives {
        [optional(before.recv_cq), optional(before.srq)]
    } else {
        [None; 2]
    };
    let uses = &[optional(owner), pd, send_cq, recv_cq, srq];
    let qp = Creation {
        verb,
        uses,
        attempt: Attempt::Qp(capacity(before.cap)),
    }
    .run(call);
    // SAFETY: By the contract.
    if let (Some(made), granted) = unsafe { (qp.as_ref(), (*asked).cap) } {
        let new = NewQp {
            context: handle(made.context),
            number: made.qp_num,
            service,
            pd,
            send_cq,
            recv_cq,
            srq,
            capacity: capacity(granted),
            signals_all: before.sq_sig_all != 0,
        };
        state::record(|model, recorder| model.created_qp(recorder, handle(qp), new));
    }
    qp
}

#[no_mangle]
unsafe extern "C" fn ibv_create_qp(pd: *mut ibv_pd, asked: *mut ibv_qp_init_attr) -> *mut ibv_qp {
    // SAFETY: The verb's contract.
    unsafe {
        create_qp("ibv_create_qp", pd.cast(), pd, asked, || {
            forward!(ibv_create_qp(pd, asked))
        })
    }
}

pub(super) unsafe extern "C" fn create_qp_ex(
    context: *mut ibv_context,
    asked: *mut ibv_qp_init_attr_ex,
) -> *mut ibv_qp {
    // SAFETY: The verb's contract, by which the attributes start as the plain ones do, `comp_mask`
    // says which others there are, and asking for operations gives an extended queue pair.
    unsafe {
        let has = |bit| (*asked).comp_mask & bit != 0;
        let pd = if has(IBV_QP_INIT_ATTR_PD) {
            (*asked).pd
        } else {
            core::ptr::null_mut()
        };
        let create = || provider!(context, create_qp_ex(context, asked));
        let qp = create_qp("ibv_create_qp_ex", context.cast(), pd, asked.cast(), create);
        if !qp.is_null() && has(IBV_QP_INIT_ATTR_XRCD) && (*asked).qp_type == IBV_QPT_XRC_RECV {
            state::note(|model, _| model.depends(handle(qp), handle((*asked).xrcd)));
        }
        if !qp.is_null() && has(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
            builder::install_hooks(qp, (*asked).send_ops_flags);
        }
        qp
    }
}

/// # Safety
///
/// `context` is open.
unsafe fn change(context: *mut ibv_context, asked: &ibv_qp_attr, mask: c_uint) -> Change {
    let has = |bit| mask & bit != 0;
    let state = match asked.qp_state {
        IBV_QPS_RESET => Some(QpState::Reset),
        IBV_QPS_INIT => Some(QpState::Init),
        IBV_QPS_RTR => Some(QpState::Rtr),
        IBV_QPS_RTS => Some(QpState::Rts),
        IBV_QPS_SQD => Some(QpState::Sqd),
        IBV_QPS_ERR => Some(QpState::Error),
        _ => None,
    };
    let path = has(IBV_QP_AV).then_some(&asked.ah_attr);
    let number = has(IBV_QP_PORT)
        .then_some(asked.port_num)
        .or(path.map(|path| path.port_num));
    Change {
        mask,
        state: if has(IBV_QP_STATE) { state } else { None },
        // SAFETY: By the contract.
        port: number.and_then(|number| unsafe { port(context, number) }),
        path_mtu: has(IBV_QP_PATH_MTU)
            .then_some(asked.path_mtu)
            .and_then(mtu_bytes),
        service_level: path.map(|path| path.sl),
        is_global: path.map(|path| path.is_global != 0),
        dlid: path.map(|path| path.dlid),
        max_rd_atomic: has(IBV_QP_MAX_QP_RD_ATOMIC).then_some(asked.max_rd_atomic),
        max_dest_rd_atomic: has(IBV_QP_MAX_DEST_RD_ATOMIC).then_some(asked.max_dest_rd_atomic),
        timeout: has(IBV_QP_TIMEOUT).then_some(asked.timeout),
        retry_cnt: has(IBV_QP_RETRY_CNT).then_some(asked.retry_cnt),
        rnr_retry: has(IBV_QP_RNR_RETRY).then_some(asked.rnr_retry),
        min_rnr_timer: has(IBV_QP_MIN_RNR_TIMER).then_some(asked.min_rnr_timer),
    }
}

#[no_mangle]
unsafe extern "C" fn ibv_modify_qp(
    qp: *mut ibv_qp,
    asked: *mut ibv_qp_attr,
    mask: c_uint,
) -> c_int {
    let verb = "ibv_modify_qp";
    if !present(verb, qp) {
        return EINVAL;
    }
    // SAFETY: The verb's contract.
    let change = sanitizers::unseen(|| unsafe { change((*qp).context, &*asked, mask) });
    // SAFETY: The verb's contract.
    if faults::modify_fails(unsafe { &*asked }, mask) {
        return process::errno();
    }
    state::note(|model, recorder| model.modifying(recorder, handle(qp), &change));
    // SAFETY: The verb's contract.
    let result = unsafe { forward!(ibv_modify_qp(qp, asked, mask)) };
    if result != 0 {
        refused(
            verb,
            optional(qp),
            Attempt::Modify(handle(qp), change),
            failure(result),
        );
        return result;
    }
    let mut own_device = None;
    if mask & IBV_QP_AV != 0 && sanitizers::is_on() {
        // SAFETY: The verb's contract.
        own_device = unsafe { looped_back((*qp).context, &(*asked).ah_attr) };
    }
    state::tell(|state| {
        state.hear_driver();
        state
            .model
            .modified(&mut state.recorder, handle(qp), &change);
        sanitizers::with_ledger(|ledger| {
            match change.state {
                Some(QpState::Error) => ledger.stopped(handle(qp)),
                Some(QpState::Reset) => ledger.emptied(handle(qp)),
                _ => {}
            }
            own_device.map_or(Ok(()), |device| ledger.looped_back(handle(qp), device))
        });
        Ok(())
    });
    0
}

/// Defines hooks that do only what [`apply`] does.
macro_rules! plain {
    ($($name:ident($object:ident: $kind:ty $(, $argument:ident: $type:ty)*);)*) => {$(
        #[no_mangle]
        unsafe extern "C" fn $name($object: *mut $kind $(, $argument: $type)*) -> c_int {
            // SAFETY: The verb's contract.
            let call = || unsafe { forward!($name($object $(, $argument)*)) };
            apply(stringify!($name), $object, call)
        }
    )*};
}

plain! {
    ibv_attach_mcast(qp: ibv_qp, group: *const ibv_gid, lid: u16);
    ibv_detach_mcast(qp: ibv_qp, group: *const ibv_gid, lid: u16);
    ibv_query_qp(qp: ibv_qp, now: *mut ibv_qp_attr, mask: c_int, first: *mut ibv_qp_init_attr);
    ibv_query_srq(srq: ibv_srq, now: *mut ibv_srq_attr);
}

#[no_mangle]
unsafe extern "C" fn ibv_destroy_qp(qp: *mut ibv_qp) -> c_int {
    // SAFETY: The verb's contract.
    destroy("ibv_destroy_qp", qp, || unsafe {
        forward!(ibv_destroy_qp(qp))
    })
}
