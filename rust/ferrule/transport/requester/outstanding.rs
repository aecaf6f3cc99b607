// SPDX-License-Identifier: GPL-2.0

//! The send requests in progress: private copies, from their queue until they complete.

use crate::{
    ids::Key,
    queue::{self, Data, Destination, Fifo, SendQueue},
};
use kernel::prelude::*;
use rdma::verbs::{Sge, Status};

/// A request, and how far it has come.
#[derive(Clone, Copy)]
pub(super) struct Request {
    posted: queue::Request,
    /// Whether it has passed its checks and been given sequence numbers.
    pub(super) started: bool,
    /// The status that it will complete with, once those before it have completed.
    pub(super) failed: Option<Status>,
    /// Its sequence numbers, from `first` up to `end`.
    pub(super) first: u64,
    pub(super) end: u64,
}

impl core::ops::Deref for Request {
    type Target = queue::Request;

    fn deref(&self) -> &queue::Request {
        &self.posted
    }
}

/// The data of a request.
#[derive(Clone, Copy)]
pub(super) enum Payload<'a> {
    Inline(&'a [u8]),
    Sges(&'a [Sge]),
}

pub(super) struct Outstanding {
    pub(super) source: SendQueue,
    requests: Fifo<Request>,
    /// For each slot of `requests`, room for SGEs or inline data.
    room: KVVec<Sge>,
}

impl Outstanding {
    pub(super) fn new(source: SendQueue) -> Result<Self> {
        let requests = Fifo::new(source.capacity())?;
        let room = source.stride().saturating_mul(requests.capacity() as usize);
        let room = KVVec::from_elem(Sge::default(), room, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?;
        Ok(Self {
            source,
            requests,
            room,
        })
    }

    #[inline]
    pub(super) fn head(&self) -> u32 {
        self.requests.head()
    }

    #[inline]
    pub(super) fn tail(&self) -> u32 {
        self.requests.tail()
    }

    #[inline]
    pub(super) fn get(&self, position: u32) -> Option<&Request> {
        self.requests.get(position)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, position: u32) -> Option<&mut Request> {
        self.requests.get_mut(position)
    }

    #[inline]
    pub(super) fn front(&self) -> Option<&Request> {
        self.get(self.head())
    }

    #[inline]
    fn room_of(&self, position: u32) -> core::ops::Range<usize> {
        let start = self.requests.slot(position) * self.source.stride();
        start..start + self.source.stride()
    }

    /// The data of the request at `position`.
    #[inline]
    pub(super) fn payload(&self, position: u32) -> Payload<'_> {
        let room = self.room.get(self.room_of(position)).unwrap_or_default();
        match self.get(position).map(|r| (r.data, r.len as usize)) {
            Some((Data::Sges(count), _)) => {
                Payload::Sges(room.get(..count.into()).unwrap_or_default())
            }
            Some((Data::Inline, len)) => {
                Payload::Inline(room.as_bytes().get(..len).unwrap_or_default())
            }
            None => Payload::Inline(&[]),
        }
    }

    /// Whether a request in progress has `key` in an SGE.
    pub(super) fn uses(&self, key: Key) -> bool {
        (0..self.requests.len()).any(
            |ahead| match self.payload(self.head().wrapping_add(ahead)) {
                Payload::Sges(sges) => sges.iter().any(|sge| sge.key == key.0),
                Payload::Inline(_) => false,
            },
        )
    }

    /// Takes in the next request of the queue, if there is one.
    #[inline]
    pub(super) fn fetch(&mut self, ah: impl FnOnce(u32) -> Option<Destination>) -> Option<()> {
        let room = self.room_of(self.tail());
        let posted = self
            .source
            .take(self.requests.len(), self.room.get_mut(room)?, ah)?;
        let request = Request {
            posted,
            started: false,
            failed: None,
            first: 0,
            end: 0,
        };
        self.requests.push(request).ok()
    }

    /// Ends the oldest request. Its slot is free before its completion can be seen.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<Request> {
        let request = self.requests.pop()?;
        self.source.release();
        Some(request)
    }

    /// Forgets every request, in progress or not.
    pub(super) fn clear(&mut self) {
        self.requests.retain(|_| false);
        self.source.clear();
    }
}
