// SPDX-License-Identifier: GPL-2.0

//! One device's use of a [`Service`](super::Service): sending, receiving and multicast groups.

use super::{
    output::Outgoing,
    route::{Route, RouteCache},
    service::{Registry, Sockets},
    Flow, GsoBatch, Handler, NetDevice,
};
use crate::base::{rcu, sync::Bh};
use core::{net::IpAddr, ptr::null_mut};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full},
        Arc,
    },
};

/// The part of a link that the packet path reads, without a lock.
///
/// # Invariants
///
/// - `sockets` is null, or valid until a grace period after it is set to null. `routes` is cleared
///   after that grace period, and before the sockets' namespace is torn down.
/// - `next` is null or, like [`Sockets::first`], valid for a reader that found this attachment.
/// - `handler` is null or comes from a `KBox`, which is freed a grace period after it is replaced.
pub(super) struct Attachment<H> {
    /// Only ever compared.
    pub(super) device: *mut bindings::net_device,
    pub(super) sockets: Atomic<*const Sockets<H>>,
    pub(super) next: Atomic<*const Attachment<H>>,
    pub(super) routes: RouteCache,
    handler: Atomic<*mut H>,
}

// SAFETY: The pointers lead to what any CPU may use, and to a handler, which is `Send` and `Sync`.
unsafe impl<H: Handler> Send for Attachment<H> {}
// SAFETY: As above.
unsafe impl<H: Handler> Sync for Attachment<H> {}

impl<H: Handler> Attachment<H> {
    pub(super) fn new(device: &NetDevice) -> Result<Self> {
        // INVARIANT: All the pointers are null.
        Ok(Self {
            device: device.as_raw(),
            sockets: Atomic::new(core::ptr::null()),
            next: Atomic::new(core::ptr::null()),
            routes: RouteCache::new()?,
            handler: Atomic::new(null_mut()),
        })
    }

    #[inline]
    pub(super) fn handler<'a>(&'a self, _: &'a Bh) -> Option<&'a H> {
        // SAFETY: By the invariant it outlives the `Bh`.
        unsafe { self.handler.load(Acquire).as_ref() }
    }

    #[inline]
    fn sockets<'a>(&'a self, _: &'a Bh) -> Option<&'a Sockets<H>> {
        // SAFETY: By the invariant they outlive the `Bh`.
        unsafe { self.sockets.load(Acquire).as_ref() }
    }

    /// Replaces the handler, and drops the old one once it has stopped running. Sleeps.
    fn set_handler(&self, handler: Option<KBox<H>>) {
        let old = self
            .handler
            .xchg(handler.map_or(null_mut(), KBox::into_raw), Full);
        if !old.is_null() {
            rcu::synchronize();
            // SAFETY: The exchange made the box ours, and its readers are gone.
            drop(unsafe { KBox::from_raw(old) });
        }
    }
}

/// A network device, with the VLANs on it, attached to a [`Service`](super::Service).
///
/// The link is detached when it is closed or dropped, when its device is unregistered or leaves its
/// namespace, and when the service is dropped. It then holds no device, socket or route, receives
/// nothing and fails to send. Dropping it sleeps and takes the RTNL lock, unless it was closed.
///
/// # Examples
///
/// ```
/// use rdma::{
///     base::sync::Bh,
///     soft::net::{Flow, GsoBatch, Handler, Link},
/// };
///
/// fn ping<H: Handler>(link: &Link<H>, flow: &Flow) -> Result {
///     let bh = Bh::disable();
///     let mut batch = GsoBatch::new(&bh, 4)?;
///     let mut slot = batch.slot(4)?;
///     if !(slot.put(b"ping") && slot.commit()) {
///         return Err(EINVAL);
///     }
///     link.send(&bh, flow, batch, false)
/// }
/// ```
pub struct Link<H: Handler> {
    pub(super) registry: Arc<Registry<H>>,
    pub(super) attachment: Arc<Attachment<H>>,
}

impl<H: Handler> Link<H> {
    /// Hands what arrives to `handler` from now on. May sleep.
    pub fn listen(&self, handler: H) -> Result {
        self.attachment
            .set_handler(Some(KBox::new(handler, GFP_KERNEL)?));
        Ok(())
    }

    /// Detaches the link and drops its handler, which is not running when this returns. Sleeps and
    /// takes the RTNL lock.
    pub fn close(&self) {
        if !self.attachment.sockets.load(Acquire).is_null() {
            self.registry.detach(&self.attachment);
        }
        self.attachment.set_handler(None);
    }

    /// Makes the device receive a multicast group, which includes what this host sends to it. Joins
    /// are counted. Sleeps and takes the RTNL lock.
    pub fn join(&self, group: IpAddr) -> Result {
        self.registry.join(&self.attachment, group)
    }

    /// Undoes one [`Link::join`], if there was one. Sleeps and takes the RTNL lock.
    pub fn leave(&self, group: IpAddr) {
        self.registry.leave(&self.attachment, group);
    }

    /// The bytes of memory held by charged batches that have not yet left this host, for all the
    /// links of the namespace.
    pub fn backlog(&self, bh: &Bh) -> usize {
        self.attachment.sockets(bh).map_or(0, Sockets::backlog)
    }

    /// Sends `batch`, and counts it in the [backlog](Link::backlog) if `charge` is set.
    ///
    /// A receiver on this host runs no earlier than when bottom halves are turned back on. That
    /// includes this link's own handler, for datagrams to an address of the sending device.
    pub fn send(&self, bh: &Bh, flow: &Flow, batch: GsoBatch<'_>, charge: bool) -> Result {
        let sockets = self.attachment.sockets(bh).ok_or(ENODEV)?;
        let socket = sockets.of_family(flow.key.ipv6).ok_or(ENODEV)?;
        let send = |route: &Route| {
            let Some(batch) = batch.seal() else {
                return Ok(());
            };
            let rcu = kernel::sync::rcu::read_lock();
            let outgoing = Outgoing::new(&rcu, batch, flow, route);
            if charge {
                outgoing.charge(socket);
            }
            outgoing.send(socket)
        };
        // SAFETY: By the attachment's invariant the cache is cleared in time. An attachment only
        // ever has one set of sockets.
        unsafe { self.attachment.routes.with_route(bh, socket, flow, send) }
    }
}

impl<H: Handler> Drop for Link<H> {
    fn drop(&mut self) {
        self.close();
    }
}
