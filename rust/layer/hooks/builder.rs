// SPDX-License-Identifier: GPL-2.0

//! The `ibv_wr_*` calls, which build requests piece by piece between a start and a completion.

use super::{
    contexts::replace,
    failure, forward, handle,
    originals::Table,
    posts::{push, read_sges, Admitted, Request},
    EINVAL,
};
use crate::{faults, process::lock::Lock, sanitizers, state, sys::*};
use alloc::vec::Vec;
use check::model::{self, Opcode, Sge};
use core::{
    ffi::{c_int, c_void},
    mem::{offset_of, take},
    ops::Range,
    slice,
};

/// The requests between a start and a completion.
#[derive(Default)]
struct Batch {
    /// Each is without its SGEs, and has their range in `sges`.
    requests: Vec<(Request<'static>, Range<usize>)>,
    sges: Vec<Sge>,
    /// Whether the queue pair has been destroyed, so that the provider must not be called.
    gone: bool,
    /// Whether the provider lacks one of its operations, so that it can only be aborted.
    impossible: bool,
}

/// What the layer keeps for one extended queue pair.
struct Builder {
    /// A copy of the queue pair, for the provider's function pointers.
    calls: ibv_qp_ex,
    /// Its `send_ops_flags`.
    operations: u64,
    /// Only the thread that has started a batch uses this: the provider's lock, or a thread
    /// domain's rules, keep the others out.
    batch: Batch,
    /// An earlier batch, whose memory serves the next one.
    spare: Lock<Batch>,
}

static BUILDERS: Table<Builder> = Table::new();

fn check_memory(result: model::Result) {
    if result.is_err() {
        state::tell(|_| result);
    }
}

impl Batch {
    fn set_data(&mut self, mut sges: impl Iterator<Item = Sge>, inline: bool) -> model::Result {
        if let Some((request, range)) = self.requests.last_mut() {
            let start = self.sges.len();
            sges.try_for_each(|sge| push(&mut self.sges, sge))?;
            *range = start..self.sges.len();
            if inline && sanitizers::is_on() {
                // The provider copies the data now, and not when the batch is complete.
                let parts = &self.sges[start..];
                sanitizers::unseen(|| {
                    sanitizers::note(|ledger| parts.iter().for_each(|part| ledger.copying(*part)))
                });
            }
            // Here the call decides that, and the flag is ignored.
            request.flags &= !IBV_SEND_INLINE;
            request.flags |= if inline { IBV_SEND_INLINE } else { 0 };
        }
        Ok(())
    }

    fn requests(&self) -> impl Iterator<Item = Request<'_>> + Clone {
        self.requests.iter().map(|(request, range)| Request {
            sges: &self.sges[range.clone()],
            ..*request
        })
    }
}

fn inline_sge(data: *mut c_void, length: usize) -> Sge {
    Sge {
        address: data as u64,
        length: length.try_into().unwrap_or(u32::MAX),
        key: 0,
    }
}

/// Defines the hook `$name`, which does `$note` and then calls the provider.
macro_rules! step {
    ($name:ident($qp:ident $(, $argument:ident: $type:ty)*), $(|$batch:ident|)? $note:block) => {
        unsafe extern "C" fn $name($qp: *mut ibv_qp_ex $(, $argument: $type)*) {
            // SAFETY: The verb's contract, by which a batch has been started.
            unsafe {
                let builder = BUILDERS.find(handle($qp));
                $(let $batch = &mut (*builder).batch;)?
                check_memory($note);
                let batch = &mut (*builder).batch;
                match (*builder).calls.$name {
                    Some(call) if !batch.gone && !batch.impossible => call($qp $(, $argument)*),
                    _ => batch.impossible = true,
                }
            }
        }
    };
}

/// Begins `request` for `verb`, which the `flag` of `send_ops_flags` with this name asks for.
///
/// # Safety
///
/// `qp` has the hooks, and the caller has started a batch.
unsafe fn begin(
    qp: *mut ibv_qp_ex,
    verb: &str,
    (flag, name): (u32, &str),
    mut request: Request<'static>,
) -> model::Result {
    // SAFETY: By the contract.
    unsafe {
        let builder = BUILDERS.find(handle(qp));
        if (*builder).operations & u64::from(flag) == 0 {
            state::note(|model, recorder| model.not_requested(recorder, verb, name, handle(qp)));
        }
        request.unaddressed = (*qp).qp_base.qp_type == IBV_QPT_UD;
        push(&mut (*builder).batch.requests, (request, 0..0))
    }
}

/// Defines the hook `$name`, which needs `$flag` and begins a request with this `$opcode`.
macro_rules! request {
    ($name:ident($($argument:ident: $type:ty),*), $flag:ident, $opcode:ident $(, $at:ident, $key:ident)?) => {
        step!($name(qp $(, $argument: $type)*), {
            let request = Request {
                $(remote_address: $at, rkey: $key,)?
                ..Request::new((*qp).wr_id, Opcode::$opcode, (*qp).wr_flags)
            };
            begin(qp, concat!("ibv_", stringify!($name)), ($flag, stringify!($flag)), request)
        });
    };
}

request!(
    wr_atomic_cmp_swp(key: u32, at: u64, compare: u64, swap: u64),
    IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP, Atomic, at, key
);
request!(
    wr_atomic_fetch_add(key: u32, at: u64, add: u64),
    IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD, Atomic, at, key
);
request!(
    wr_atomic_write(key: u32, at: u64, value: *const c_void),
    IBV_QP_EX_WITH_ATOMIC_WRITE, Other
);
request!(
    wr_flush(key: u32, at: u64, length: usize, kind: u8, level: u8),
    IBV_QP_EX_WITH_FLUSH, Other
);
request!(wr_local_inv(key: u32), IBV_QP_EX_WITH_LOCAL_INV, Other);
request!(wr_rdma_read(key: u32, at: u64), IBV_QP_EX_WITH_RDMA_READ, Read, at, key);
request!(wr_rdma_write(key: u32, at: u64), IBV_QP_EX_WITH_RDMA_WRITE, Write, at, key);
request!(
    wr_rdma_write_imm(key: u32, at: u64, immediate: u32),
    IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM, Write, at, key
);
request!(wr_send(), IBV_QP_EX_WITH_SEND, Send);
request!(wr_send_imm(immediate: u32), IBV_QP_EX_WITH_SEND_WITH_IMM, Send);
request!(wr_send_inv(key: u32), IBV_QP_EX_WITH_SEND_WITH_INV, Send);
request!(wr_send_tso(header: *mut c_void, length: u16, mss: u16), IBV_QP_EX_WITH_TSO, Other);

step!(wr_bind_mw(qp, window: *mut ibv_mw, key: u32, to: *const ibv_mw_bind_info), {
    let request = Request::bind((*qp).wr_id, (*qp).wr_flags, window, &*to);
    begin(qp, "ibv_wr_bind_mw", (IBV_QP_EX_WITH_BIND_MW, "IBV_QP_EX_WITH_BIND_MW"), request)
});
step!(wr_set_ud_addr(qp, ah: *mut ibv_ah, number: u32, qkey: u32), |batch| {
    if let Some((request, _)) = batch.requests.last_mut() {
        request.address_to(ah);
    }
    Ok(())
});
step!(wr_set_xrc_srqn(qp, number: u32), { Ok(()) });
step!(wr_set_sge(qp, key: u32, address: u64, length: u32), |batch| {
    batch.set_data([Sge { address, length, key }].into_iter(), false)
});
step!(wr_set_sge_list(qp, count: usize, list: *const ibv_sge), |batch| {
    batch.set_data(read_sges(list, count).iter().copied(), false)
});
step!(wr_set_inline_data(qp, data: *mut c_void, length: usize), |batch| {
    batch.set_data([inline_sge(data, length)].into_iter(), true)
});
step!(wr_set_inline_data_list(qp, count: usize, list: *const ibv_data_buf), |batch| {
    let parts = if list.is_null() { &[] } else { slice::from_raw_parts(list, count) };
    batch.set_data(parts.iter().map(|part| inline_sge(part.addr, part.length)), true)
});

/// Ends the batch for the model. Says whether there was one, without which `verb` must not be called.
fn leave(verb: &str, qp: *mut ibv_qp_ex) -> bool {
    state::note(|model, recorder| model.leaving(recorder, verb, handle(qp))) != Some(false)
}

unsafe extern "C" fn wr_abort(qp: *mut ibv_qp_ex) {
    // SAFETY: The verb's contract, and the model has seen the start.
    unsafe {
        let builder = BUILDERS.find(handle(qp));
        if let (Some(abort), true) = ((*builder).calls.wr_abort, leave("ibv_wr_abort", qp)) {
            abort(qp);
        }
    }
}

unsafe extern "C" fn wr_start(qp: *mut ibv_qp_ex) {
    let verb = "ibv_wr_start";
    let (gone, may) = state::note(|model, recorder| {
        (
            !model.using(recorder, verb, handle(qp)),
            model.locking(recorder, verb, handle(qp)),
        )
    })
    .unwrap_or((false, true));
    if !may {
        return;
    }
    let builder = BUILDERS.find(handle(qp));
    // SAFETY: The verb's contract. Until the provider has its lock, another thread may be building,
    // so only the function pointers are read, which do not change.
    unsafe {
        if let (Some(start), false) = ((*builder).calls.wr_start, gone) {
            start(qp);
            state::record(|model, recorder| model.entered(recorder, verb, handle(qp)));
        }
        let batch = &mut (*builder).batch;
        if batch.requests.capacity() == 0 {
            *batch = (*builder).spare.with(take).unwrap_or_default();
        }
        batch.requests.clear();
        batch.sges.clear();
        (batch.gone, batch.impossible) = (gone, false);
    }
}

unsafe extern "C" fn wr_complete(qp: *mut ibv_qp_ex) -> c_int {
    if !leave("ibv_wr_complete", qp) {
        return EINVAL;
    }
    let builder = BUILDERS.find(handle(qp));
    // SAFETY: The verb's contract, by which a batch has been started. It is taken out because the
    // provider lets the next thread in before it says whether the batch was posted.
    let (calls, batch, spare) = unsafe {
        (
            &(*builder).calls,
            take(&mut (*builder).batch),
            &(*builder).spare,
        )
    };
    let (Some(complete), Some(abort), false) = (calls.wr_complete, calls.wr_abort, batch.gone)
    else {
        return EINVAL;
    };
    // SAFETY: The verb's contract, by which a batch has been started.
    unsafe {
        if batch.impossible {
            abort(qp);
            return EINVAL;
        }
        if faults::send_fails("ibv_wr_complete", qp.cast()) {
            abort(qp);
            return ENOMEM as c_int;
        }
    }
    let admitted = Admitted::new("ibv_wr_complete", handle(qp), batch.requests());
    let result = match admitted.as_ref().and_then(|it| Some((it, it.refusal?))) {
        Some((admitted, errno)) => {
            // SAFETY: A batch has been started.
            unsafe { abort(qp) };
            admitted.refuse(0, batch.requests(), errno)
        }
        None => {
            // SAFETY: The verb's contract.
            let result = unsafe { complete(qp) };
            super::waits::stir();
            if let (Some(admitted), true) = (&admitted, result != 0) {
                admitted.failed(0, batch.requests().last(), failure(result));
            }
            result
        }
    };
    spare.with(|spare| *spare = batch);
    result
}

/// The exported verb, which needs no hook: this names the function for [`install_hooks`].
unsafe extern "C" fn ibv_qp_to_qp_ex(qp: *mut ibv_qp) -> *mut ibv_qp_ex {
    // SAFETY: The verb's contract.
    unsafe { forward!(ibv_qp_to_qp_ex(qp)) }
}

/// # Safety
///
/// `plain` has just been created with these `send_ops_flags`, and no other thread has it.
pub(super) unsafe fn install_hooks(plain: *mut ibv_qp, operations: u64) {
    // SAFETY: By the contract. An older library's structure ends before the last two operations,
    // which are used only if the queue pair was created with them.
    unsafe {
        let qp = ibv_qp_to_qp_ex(plain);
        if qp.is_null() {
            return;
        }
        let mut calls = ibv_qp_ex::default();
        let common = offset_of!(ibv_qp_ex, wr_atomic_write);
        qp.cast::<u8>()
            .copy_to_nonoverlapping((&raw mut calls).cast(), common);
        if operations & u64::from(IBV_QP_EX_WITH_ATOMIC_WRITE) != 0 {
            calls.wr_atomic_write = (*qp).wr_atomic_write;
        }
        if operations & u64::from(IBV_QP_EX_WITH_FLUSH) != 0 {
            calls.wr_flush = (*qp).wr_flush;
        }
        let (batch, spare) = (Batch::default(), Lock::new(Batch::default()));
        if !BUILDERS.set(
            handle(qp),
            Builder {
                calls,
                operations,
                batch,
                spare,
            },
        ) {
            return;
        }
        macro_rules! install {
            ($($name:ident)*) => {
                $(if calls.$name.is_some() {
                    replace(&mut (*qp).$name, $name);
                })*
            };
        }
        // A provider may leave out the operations that were not asked for.
        macro_rules! supply {
            ($($name:ident)*) => { $((*qp).$name = Some($name);)* };
        }
        supply!(
            wr_atomic_cmp_swp wr_atomic_fetch_add wr_bind_mw wr_local_inv wr_rdma_read
            wr_rdma_write wr_rdma_write_imm wr_send wr_send_imm wr_send_inv wr_send_tso
        );
        install!(
            wr_atomic_write wr_flush wr_set_ud_addr wr_set_xrc_srqn wr_set_sge wr_set_sge_list
            wr_set_inline_data wr_set_inline_data_list wr_start wr_complete wr_abort
        );
    }
}
