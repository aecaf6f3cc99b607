// SPDX-License-Identifier: GPL-2.0

//! Send queues.

use super::{
    abi::{MapInfo, SendWqe},
    fifo::Fifo,
    ring::{Consumer, Producer, Ring},
    Destination, Request, Rules,
};
use crate::ids::Key;
use kernel::prelude::*;
use rdma::verbs::{Address, SendRequest, Sge, User};

/// The data of a request.
#[derive(Clone, Copy)]
pub(crate) enum Payload<'a> {
    Inline(&'a [u8]),
    Sges(&'a [Sge]),
}

/// The driver's end of a send queue: the ring, and private copies of the requests in progress.
///
/// A request keeps its slot in the ring until it completes, which is what bounds those in progress.
pub(crate) struct SendQueue {
    ring: Consumer,
    rules: Rules,
    requests: Fifo<Request>,
    /// For each slot of `requests`, `stride` elements of room for SGEs or inline data.
    room: KVVec<Sge>,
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
        let requests = Fifo::new(ring.capacity())?;
        let room = stride.saturating_mul(requests.capacity() as usize);
        let queue = Self {
            ring: Consumer::new(ring.clone()),
            rules,
            requests,
            room: KVVec::from_elem(Sge::default(), room, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?,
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

    /// The position of the oldest request in progress.
    #[inline]
    pub(crate) fn head(&self) -> u32 {
        self.requests.head()
    }

    /// The position that the next request from the ring will have.
    #[inline]
    pub(crate) fn tail(&self) -> u32 {
        self.requests.tail()
    }

    #[inline]
    pub(crate) fn get(&self, position: u32) -> Option<&Request> {
        self.requests.get(position)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, position: u32) -> Option<&mut Request> {
        self.requests.get_mut(position)
    }

    #[inline]
    pub(crate) fn front(&self) -> Option<&Request> {
        self.get(self.head())
    }

    #[inline]
    fn room_of(&self, position: u32) -> core::ops::Range<usize> {
        let start = self.requests.slot(position) * self.stride;
        start..start + self.stride
    }

    /// The data of the request at `position`.
    #[inline]
    pub(crate) fn payload(&self, position: u32) -> Payload<'_> {
        let room = self.room.get(self.room_of(position)).unwrap_or_default();
        match self.get(position).map(|r| (r.sges, r.len as usize)) {
            Some((Some(count), _)) => Payload::Sges(room.get(..count.into()).unwrap_or_default()),
            Some((None, len)) => Payload::Inline(room.as_bytes().get(..len).unwrap_or_default()),
            None => Payload::Inline(&[]),
        }
    }

    /// Whether a request in progress has `key` in an SGE.
    pub(crate) fn uses(&self, key: Key) -> bool {
        (0..self.requests.len()).any(
            |ahead| match self.payload(self.head().wrapping_add(ahead)) {
                Payload::Sges(sges) => sges.iter().any(|sge| sge.key == key.0),
                Payload::Inline(_) => false,
            },
        )
    }

    /// Takes in the next request of the ring, if there is one.
    #[inline]
    pub(crate) fn fetch(&mut self, handle: impl FnOnce(u32) -> Option<Destination>) -> Option<()> {
        let entry = self.ring.peek(self.requests.len())?;
        let room = self.room_of(self.tail());
        let request = self.rules.decode(entry, self.room.get_mut(room)?, handle);
        self.requests.push(request).ok()
    }

    /// Ends the oldest request. Its slot is free before its completion can be seen.
    #[inline]
    pub(crate) fn pop(&mut self) -> Option<Request> {
        let request = self.requests.pop()?;
        self.ring.release(1);
        Some(request)
    }

    /// Forgets every request, in progress or not.
    pub(crate) fn clear(&mut self) {
        self.requests.retain(|_| false);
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
