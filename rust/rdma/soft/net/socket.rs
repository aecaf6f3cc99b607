// SPDX-License-Identifier: GPL-2.0

//! UDP sockets of the kernel's own.
//!
//! C header: [`include/net/udp_tunnel.h`](srctree/include/net/udp_tunnel.h)

use core::ptr::null_mut;
use kernel::{error::to_result, prelude::*};

/// The hook to which UDP hands a tunnel socket's buffers.
pub(super) type Receive =
    unsafe extern "C" fn(*mut bindings::sock, *mut bindings::sk_buff) -> c_int;

/// A bound UDP socket whose datagrams go to a hook instead of a queue. Dropping it sleeps.
///
/// # Invariants
///
/// The pointer is an open tunnel socket that this value owns, in a namespace that is not torn down.
pub(super) struct Tunnel(*mut bindings::sock);

impl Tunnel {
    /// Binds `port` on every address of one family. Yields `None` if this kernel was booted without
    /// the family. Sleeps.
    ///
    /// # Safety
    ///
    /// `net` is not torn down before the result is dropped. `receive` may be called with
    /// `user_data` in the socket until a grace period after that.
    pub(super) unsafe fn open(
        net: *mut bindings::net,
        family: u32,
        port: u16,
        user_data: *mut c_void,
        receive: Receive,
    ) -> Result<Option<Self>> {
        let mut socket = null_mut();
        // SAFETY: The namespace is alive, and `socket` is writable.
        let status = unsafe { bindings::udp_sock_create(net, family as u8, port, &mut socket) };
        if status == -(bindings::EAFNOSUPPORT as c_int) {
            return Ok(None);
        }
        to_result(status)?;
        // SAFETY: The socket is open, and the caller vouches for the hook and its data.
        unsafe {
            bindings::udp_tunnel_setup((*socket).sk, user_data, Some(receive));
            // INVARIANT: It is a tunnel socket now.
            Ok(Some(Self((*socket).sk)))
        }
    }

    #[inline]
    pub(super) fn as_raw(&self) -> *mut bindings::sock {
        self.0
    }

    #[inline]
    pub(super) fn net(&self) -> *mut bindings::net {
        // SAFETY: By the invariant the socket is open.
        unsafe { bindings::sock_net(self.0) }
    }

    /// The bytes of memory held by the buffers that are charged to this socket.
    pub(super) fn charged(&self) -> usize {
        // SAFETY: By the invariant the socket is open.
        unsafe { bindings::sk_wmem_alloc_get(self.0) as usize }
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        // SAFETY: By the invariant the socket is open and ours.
        unsafe { bindings::udp_tunnel_sock_release(self.0) };
    }
}
