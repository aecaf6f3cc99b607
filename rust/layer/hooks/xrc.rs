// SPDX-License-Identifier: GPL-2.0

//! The domains of XRC.

use super::{contexts::provider, destroy, optional, Creation};
use crate::{state, sys::*};
use check::model::{Attempt, Kind};
use core::ffi::c_int;

pub(super) unsafe extern "C" fn open_xrcd(
    context: *mut ibv_context,
    asked: *mut ibv_xrcd_init_attr,
) -> *mut ibv_xrcd {
    let uses = &[optional(context)];
    let creation = Creation {
        verb: "ibv_open_xrcd",
        uses,
        attempt: Attempt::Other,
    };
    // SAFETY: The verb's contract.
    let domain = creation.run(|| unsafe { provider!(context, open_xrcd(context, asked)) });
    if let Some(domain) = optional(domain) {
        state::record(|model, recorder| model.created(recorder, Kind::Xrcd, domain, uses[0], &[]));
    }
    domain
}

pub(super) unsafe extern "C" fn close_xrcd(domain: *mut ibv_xrcd) -> c_int {
    // SAFETY: The verb's contract.
    destroy("ibv_close_xrcd", domain, || unsafe {
        provider!((*domain).context, close_xrcd(domain))
    })
}
