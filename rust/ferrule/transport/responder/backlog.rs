// SPDX-License-Identifier: GPL-2.0

//! The packets that a responder keeps while it waits for a page or answers a long READ.

use crate::{
    transport::Cx,
    wire::{Header, Origin, Packet, Psn},
};
use kernel::{alloc::Flags, prelude::*, sync::atomic::Relaxed};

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
    payload: KVec<u8>,
}

impl Kept {
    /// Makes a packet with `len` zeroed bytes, or `None` if there is no memory at once.
    pub(super) fn new(header: &Header, origin: &Origin, len: usize) -> Option<KBox<Self>> {
        let kept = Self {
            header: *header,
            origin: *origin,
            payload: KVec::from_elem(0, len, at_once()).ok()?,
        };
        KBox::new(kept, at_once()).ok()
    }

    pub(super) fn copy(packet: &Packet<'_>) -> Option<KBox<Self>> {
        let mut kept = Self::new(&packet.header, packet.origin, 0)?;
        kept.payload
            .extend_from_slice(packet.payload, at_once())
            .ok()?;
        Some(kept)
    }

    pub(super) fn payload_mut(&mut self) -> &mut [u8] {
        &mut self.payload
    }

    pub(super) fn packet(&self) -> Packet<'_> {
        Packet {
            header: self.header,
            origin: &self.origin,
            payload: &self.payload,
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

    pub(super) fn oldest(&self) -> Option<&Kept> {
        self.0.first().map(|kept| &**kept)
    }

    /// Keeps a packet, and says whether there was room and memory for it.
    pub(super) fn push(&mut self, cx: Cx<'_>, kept: Option<KBox<Kept>>) -> bool {
        let total = &cx.port().kept_packets;
        let room = self.0.len() < MAX_PACKETS && total.load(Relaxed) < MAX_LINK_PACKETS;
        let kept = kept.filter(|_| room);
        let pushed = kept.is_some_and(|kept| self.0.push(kept, at_once()).is_ok());
        total.add(pushed.into(), Relaxed);
        pushed
    }

    pub(super) fn drop_oldest(&mut self, cx: Cx<'_>) {
        if self.0.remove(0).is_ok() {
            cx.port().kept_packets.add(-1, Relaxed);
        }
    }

    /// Drops every packet, and says how many there were.
    pub(super) fn clear(&mut self, cx: Cx<'_>) -> usize {
        let count = core::mem::take(&mut self.0).len();
        cx.port().kept_packets.add(-(count as i32), Relaxed);
        count
    }
}
