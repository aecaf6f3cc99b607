// SPDX-License-Identifier: GPL-2.0

//! A device's ports and their GIDs.

use super::{failure, forward, handle, optional, present, refused};
use crate::{process, sys::*};
use check::model::{Attempt, Handle, Port};
use core::ffi::c_int;

/// The bytes of an `ibv_mtu`.
pub(super) fn mtu_bytes(mtu: ibv_mtu) -> Option<u32> {
    (IBV_MTU_256..=IBV_MTU_4096)
        .contains(&mtu)
        .then(|| 128 << mtu)
}

/// # Safety
///
/// `context` is open.
unsafe fn port_attributes(context: *mut ibv_context, number: u8) -> Option<ibv_port_attr> {
    let mut port = ibv_port_attr::default();
    // SAFETY: By the contract.
    let result = process::keeping_errno(|| unsafe {
        forward!(ibv_query_port(context, number, &raw mut port))
    });
    (result == 0).then_some(port)
}

/// # Safety
///
/// `context` is open.
pub(super) unsafe fn port(context: *mut ibv_context, number: u8) -> Option<Port> {
    // SAFETY: By the contract.
    let port = unsafe { port_attributes(context, number) }?;
    let ethernet = u32::from(port.link_layer) == IBV_LINK_LAYER_ETHERNET;
    Some(Port {
        mtu: mtu_bytes(port.active_mtu)?,
        ethernet,
    })
}

/// The device of `context`, if `path` is a loopback: its source and destination GIDs are equal.
///
/// # Safety
///
/// `context` is open.
pub(super) unsafe fn looped_back(context: *mut ibv_context, path: &ibv_ah_attr) -> Option<Handle> {
    let (mut own, index) = (ibv_gid::default(), c_int::from(path.grh.sgid_index));
    // SAFETY: By the contract, and any bytes are a GID.
    process::keeping_errno(|| unsafe {
        let known = path.is_global != 0
            && forward!(ibv_query_gid(context, path.port_num, index, &raw mut own)) == 0;
        (known && own.raw == path.grh.dgid.raw).then_some(handle((*context).device))
    })
}

#[no_mangle]
unsafe extern "C" fn ibv_query_gid(
    context: *mut ibv_context,
    number: u8,
    index: c_int,
    gid: *mut ibv_gid,
) -> c_int {
    let verb = "ibv_query_gid";
    if !present(verb, context) {
        return -1;
    }
    // SAFETY: The verb's contract.
    let result = unsafe { forward!(ibv_query_gid(context, number, index, gid)) };
    if result != 0 {
        let errno = failure(result);
        // SAFETY: The verb's contract.
        let port = unsafe { port_attributes(context, number) };
        let attempt = Attempt::Gid {
            port: number,
            index,
            entries: port.map(|port| port.gid_tbl_len),
        };
        refused(verb, optional(context), attempt, errno);
    }
    result
}

/// This is not exported, so it is no hook. `forward!` takes the verb's type from it, in
/// [`port_attributes`].
unsafe extern "C" fn ibv_query_port(
    context: *mut ibv_context,
    number: u8,
    port: *mut ibv_port_attr,
) -> c_int {
    // SAFETY: The verb's contract.
    unsafe { forward!(ibv_query_port(context, number, port)) }
}
