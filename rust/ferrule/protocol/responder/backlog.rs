// SPDX-License-Identifier: GPL-2.0

//! The packets that a responder keeps while it waits for a page or answers a long READ.

use crate::{
    protocol::context::Network,
    wire::{Header, Origin, Packet, Psn},
};
use kernel::{alloc::Flags, prelude::*};

/// The most packets that one queue pair keeps: several windows of this driver's or of rxe's.
const MAX_PACKETS: usize = 512;
/// The most packets that one link keeps, since they are charged to no process: up to 64 MiB.
const MAX_LINK_PACKETS: i32 = 16384;

fn at_once() -> Flags {
    GFP_ATOMIC | __GFP_NOWARN
}

pub(super) struct Kept {
    header: Header,
    origin: Origin,
    pub(super) payload: KVec<u8>,
}

impl Kept {
    /// Makes a packet with room for `len` bytes, or `None` if there is no memory at once.
    fn with_room(header: &Header, origin: &Origin, len: u32) -> Option<KBox<Self>> {
        let payload = KVec::with_capacity(len as usize, at_once()).ok()?;
        KBox::new(
            Self {
                header: *header,
                origin: *origin,
                payload,
            },
            at_once(),
        )
        .ok()
    }

    pub(super) fn zeroed(header: &Header, origin: &Origin, len: u32) -> Option<KBox<Self>> {
        let mut kept = Self::with_room(header, origin, len)?;
        kept.payload.resize(len as usize, 0, at_once()).ok()?;
        Some(kept)
    }

    pub(super) fn copy(packet: &Packet<'_>) -> Option<KBox<Self>> {
        let payload = packet.payload;
        let mut kept = Self::with_room(&packet.header, packet.origin, payload.len())?;
        for piece in Iterator::chain([payload.head].iter(), payload.more) {
            kept.payload.extend_from_slice(piece, at_once()).ok()?;
        }
        Some(kept)
    }

    fn packet(&self) -> Packet<'_> {
        Packet {
            header: self.header,
            origin: &self.origin,
            payload: self.payload[..].into(),
        }
    }
}

/// Its owner must [`clear`](Backlog::clear) it before dropping it, for the link's count.
#[derive(Default)]
pub(super) struct Backlog(KVec<KBox<Kept>>);

impl Backlog {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn newest(&self) -> Option<Psn> {
        self.0.last().map(|kept| kept.header.psn)
    }

    pub(super) fn oldest(&self) -> Option<Packet<'_>> {
        self.0.first().map(|kept| kept.packet())
    }

    /// Keeps a packet, and says whether there was room and memory for it.
    pub(super) fn push(&mut self, cx: impl Network, kept: Option<KBox<Kept>>) -> bool {
        let room = cx.count_kept(1) < MAX_LINK_PACKETS && self.0.len() < MAX_PACKETS;
        let pushed = room && kept.is_some_and(|kept| self.0.push(kept, at_once()).is_ok());
        if !pushed {
            cx.count_kept(-1);
        }
        pushed
    }

    pub(super) fn drop_oldest(&mut self, cx: impl Network) {
        if self.0.remove(0).is_ok() {
            cx.count_kept(-1);
        }
    }

    /// Drops every packet, and says how many there were.
    pub(super) fn clear(&mut self, cx: impl Network) -> usize {
        let count = core::mem::take(&mut self.0).len();
        cx.count_kept(-(count as i32));
        count
    }
}
