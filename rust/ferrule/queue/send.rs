// SPDX-License-Identifier: GPL-2.0

//! Send queues.

use super::{
    abi::{MapInfo, SendWqe},
    ring::{Consumer, Producer, Ring},
    Destination, Request, Rules,
};
use kernel::prelude::*;
use rdma::verbs::{Address, SendRequest, Sge, User};

/// The driver's end of a send queue: where requests come from.
///
/// A request keeps its slot until it is released, which is what bounds those in progress.
pub(crate) struct SendQueue {
    ring: Consumer,
    rules: Rules,
    stride: usize,
}

/// A kernel user's end of a send queue.
pub(crate) struct SendPoster {
    ring: Producer,
    rules: Rules,
}

impl SendQueue {
    /// Makes a queue for at least `entries`. Inline data may use all the room that SGEs need.
    pub(crate) fn new(entries: u32, mut rules: Rules) -> Result<(Self, SendPoster)> {
        let for_inline = (rules.max_inline as usize).div_ceil(size_of::<Sge>());
        let stride = for_inline.max(rules.max_sges as usize).max(1);
        let bytes = stride.checked_mul(size_of::<Sge>()).ok_or(EINVAL)?;
        rules.max_inline = bytes.try_into()?;

        let ring = Ring::new(entries, bytes.saturating_add(size_of::<SendWqe>()))?;
        let queue = Self {
            ring: Consumer::new(ring.clone()),
            rules,
            stride,
        };
        let ring = Producer::new(ring, 0);
        Ok((queue, SendPoster { ring, rules }))
    }

    pub(crate) fn capacity(&self) -> u32 {
        self.ring.ring().capacity()
    }

    pub(crate) fn rules(&self) -> &Rules {
        &self.rules
    }

    pub(crate) fn offer(&self, user: &User<'_>) -> Result<MapInfo> {
        self.ring.ring().offer(user, 0)
    }

    /// How many SGEs of room a request's SGEs or inline data can need.
    pub(crate) fn stride(&self) -> usize {
        self.stride
    }

    /// Copies out the request that `ahead` unreleased ones precede, with its data into `room`.
    ///
    /// `ah` looks up an address handle by its number.
    #[inline]
    pub(crate) fn take(
        &self,
        ahead: u32,
        room: &mut [Sge],
        ah: impl FnOnce(u32) -> Option<Destination>,
    ) -> Option<Request> {
        Some(self.rules.decode(self.ring.peek(ahead)?, room, ah))
    }

    /// Gives the oldest request's slot back.
    #[inline]
    pub(crate) fn release(&mut self) {
        self.ring.release(1);
    }

    /// Forgets every request.
    pub(crate) fn clear(&mut self) {
        self.ring.release(self.ring.len());
    }
}

impl SendPoster {
    /// Adds a request. `route` says where an address leads.
    pub(crate) fn post(
        &mut self,
        request: &SendRequest<'_>,
        route: impl FnOnce(&Address) -> Destination,
    ) -> Result {
        let wqe = self.rules.encode(request, route)?;
        self.ring.push(|entry| {
            let mut rest = entry.skip(entry.write(wqe.as_bytes()));
            match request.inline_data() {
                Some(pieces) => pieces.for_each(|piece| rest = rest.skip(rest.write(piece))),
                None => _ = rest.write(request.sges().as_bytes()),
            }
        })
    }
}
