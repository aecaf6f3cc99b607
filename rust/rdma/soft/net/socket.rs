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
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        // SAFETY: By the invariant the socket is open and ours.
        unsafe { bindings::udp_tunnel_sock_release(self.0) };
    }
}

/// Counts the memory of buffers until the stack is done with them. Dropping it sleeps.
///
/// It is a socket that is never bound, because the stack carries only a socket's charge across
/// segmentation, and because a buffer may outlive the module that a destructor of ours would be in.
///
/// # Invariants
///
/// The pointer is an open socket that this value owns, in a namespace that is not torn down.
pub(super) struct Meter(*mut bindings::socket);

// SAFETY: A socket may be charged, read and closed on any CPU.
unsafe impl Send for Meter {}
// SAFETY: As above.
unsafe impl Sync for Meter {}

impl Meter {
    /// # Safety
    ///
    /// `net` is not torn down before the result is dropped.
    pub(super) unsafe fn open(net: *mut bindings::net) -> Result<Self> {
        let mut socket = null_mut();
        // SAFETY: The namespace is alive, and `socket` is writable. It is used only once it is set.
        unsafe {
            to_result(bindings::udp_socket_kern(
                net,
                bindings::AF_INET as c_int,
                &mut socket,
            ))?;
            bindings::sock_skip_write_space((*socket).sk);
        }
        // INVARIANT: It was just opened.
        Ok(Self(socket))
    }

    #[inline]
    pub(super) fn as_raw(&self) -> *mut bindings::sock {
        // SAFETY: By the invariant the socket is open.
        unsafe { (*self.0).sk }
    }

    /// The bytes of memory held by the buffers that are charged to it.
    #[inline]
    pub(super) fn read(&self) -> usize {
        // SAFETY: By the invariant the socket is open.
        unsafe { bindings::sk_wmem_alloc_get(self.as_raw()) as usize }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        // SAFETY: By the invariant the socket is open and ours. Buffers keep it allocated.
        unsafe { bindings::sock_release(self.0) };
    }
}
