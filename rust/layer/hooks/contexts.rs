// SPDX-License-Identifier: GPL-2.0

//! The provider's function pointers for each context, saved before the hooks replace them.

use super::originals::Table;
use crate::sys::*;
use core::ffi::c_int;

type Create<A, T> = Option<unsafe extern "C" fn(*mut ibv_context, *mut A) -> *mut T>;

/// The provider's own functions for the inline verbs of one context.
#[derive(Clone, Copy)]
pub(super) struct ContextCalls {
    pub(super) ops: ibv_context_ops,
    pub(super) alloc_null_mr: Option<unsafe extern "C" fn(*mut ibv_pd) -> *mut ibv_mr>,
    pub(super) reg_dm_mr:
        Option<unsafe extern "C" fn(*mut ibv_pd, *mut ibv_dm, u64, usize, u32) -> *mut ibv_mr>,
    pub(super) alloc_dm: Create<ibv_alloc_dm_attr, ibv_dm>,
    pub(super) free_dm: Option<unsafe extern "C" fn(*mut ibv_dm) -> c_int>,
    pub(super) modify_cq:
        Option<unsafe extern "C" fn(*mut ibv_cq, *mut ibv_modify_cq_attr) -> c_int>,
    pub(super) create_qp_ex: Create<ibv_qp_init_attr_ex, ibv_qp>,
    pub(super) create_cq_ex: Create<ibv_cq_init_attr_ex, ibv_cq_ex>,
    pub(super) create_srq_ex: Create<ibv_srq_init_attr_ex, ibv_srq>,
    pub(super) open_xrcd: Create<ibv_xrcd_init_attr, ibv_xrcd>,
    pub(super) close_xrcd: Option<unsafe extern "C" fn(*mut ibv_xrcd) -> c_int>,
}

pub(super) static CONTEXTS: Table<ContextCalls> = Table::new();

/// Calls the provider's function at `$member` of a context's [`ContextCalls`]. A hook is installed
/// only where there is one. It is as unsafe as that call.
macro_rules! provider {
    ($context:expr, $($member:ident).+($($argument:expr),*)) => {{
        let calls = $crate::hooks::contexts::CONTEXTS.find($crate::hooks::handle($context));
        let call = (*calls).$($member).+.expect("the provider lacks a verb that has a hook");
        call($($argument),*)
    }};
}
pub(super) use provider;

/// Puts `hook` in place of the provider's function, if there is one.
pub(super) fn replace<F>(slot: &mut Option<F>, hook: F) {
    if slot.is_some() {
        *slot = Some(hook);
    }
}
