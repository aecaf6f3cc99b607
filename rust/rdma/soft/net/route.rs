// SPDX-License-Identifier: GPL-2.0

//! A link's cache of routes.
//!
//! The cache belongs to the link, not to its users, because a route points into its network
//! namespace without keeping it alive: someone has to be able to release them all in time. A route
//! never delays the unregistration of a device, since the stack points it at a black hole then.
//!
//! C header: [`include/net/dst.h`](srctree/include/net/dst.h)

use super::Flow;
use crate::base::{
    rcu::{Cell, Entry},
    sync::Bh,
};
use kernel::{error::to_result, prelude::*};

const SLOT_BITS: u32 = 8;

/// The result of a route lookup.
///
/// # Invariants
///
/// `raw` is the route that was found for `key`, and this value holds a reference to it.
struct Resolved {
    key: bindings::net_route_key,
    raw: bindings::net_route,
}

// SAFETY: A route may be used and released on any CPU.
unsafe impl Send for Resolved {}
// SAFETY: As above.
unsafe impl Sync for Resolved {}

impl Resolved {
    /// Whether this is the route for `key`, and the routing tables have not changed since.
    #[inline]
    fn serves(&self, key: &bindings::net_route_key) -> bool {
        let ours = &self.key;
        (ours.dest, ours.source) == (key.dest, key.source)
            && (ours.ifindex, ours.ipv6) == (key.ifindex, key.ipv6)
            && ours.traffic_class == key.traffic_class
            // SAFETY: By the invariant we hold the route.
            && unsafe { bindings::route_is_valid(&self.raw) }
    }
}

impl Drop for Resolved {
    fn drop(&mut self) {
        // SAFETY: By the invariant the reference is ours.
        unsafe { bindings::route_release(&self.raw) };
    }
}

/// Recently used routes, one for each value of a hash.
pub(super) struct RouteCache(KVec<Cell<Resolved>>);

impl RouteCache {
    pub(super) fn new() -> Result<Self> {
        let mut slots = KVec::with_capacity(1 << SLOT_BITS, GFP_KERNEL)?;
        for _ in 0..1 << SLOT_BITS {
            slots.push(Cell::default(), GFP_KERNEL)?;
        }
        Ok(Self(slots))
    }

    /// Calls `send` with the route of `flow`, which stays allocated for as long as `bh` lives.
    ///
    /// # Safety
    ///
    /// `socket` is open, and [`RouteCache::clear`] is called after `bh` is gone and before the
    /// socket's namespace is torn down. All calls on one cache give sockets of one namespace.
    #[inline]
    pub(super) unsafe fn with_route(
        &self,
        bh: &Bh,
        socket: *mut bindings::sock,
        flow: &Flow,
        send: impl FnOnce(&bindings::net_route) -> Result,
    ) -> Result {
        let slot = &self.0[(flow.route_hash >> (u32::BITS - SLOT_BITS)) as usize];
        if let Some(cached) = slot.get(bh).filter(|cached| cached.serves(&flow.key)) {
            return send(&cached.raw);
        }

        let mut raw = bindings::net_route::default();
        // SAFETY: The socket is open, and both structures are valid.
        to_result(unsafe { bindings::route_lookup(socket, &flow.key, &mut raw) })?;
        // INVARIANT: The lookup took a reference.
        let found = Resolved { key: flow.key, raw };
        let result = send(&found.raw);
        // A multicast route records whether this host is a member, and is not told of a change.
        if !flow.multicast {
            slot.replace(Entry::new(found, GFP_ATOMIC | __GFP_NOWARN).ok());
        }
        result
    }

    /// Releases every route that the cache has ever held. Sleeps.
    pub(super) fn clear(&self) {
        self.0.iter().for_each(|slot| slot.replace(None));
        // SAFETY: It has no preconditions beyond a context that may sleep.
        unsafe { bindings::rcu_barrier() };
    }
}
