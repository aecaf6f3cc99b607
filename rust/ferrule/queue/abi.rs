// SPDX-License-Identifier: GPL-2.0

//! The layouts that the stock rxe provider shares with the kernel (`rdma_user_rxe.h`).

use kernel::prelude::*;
use rdma::verbs::Offer;
use zerocopy_derive::Immutable;

/// `RDMA_DRIVER_RXE`. Every command of the provider carries it.
pub(crate) const DRIVER_ID: u32 = 14;
/// The version of the ABI.
pub(crate) const VERSION: u32 = 2;

/// Offsets in a ring's header.
pub(super) mod ring {
    pub(crate) const ENTRY_SHIFT: usize = 0;
    pub(crate) const INDEX_MASK: usize = 4;
    pub(crate) const PRODUCER: usize = 128;
    pub(crate) const CONSUMER: usize = 256;
    pub(crate) const ENTRIES: usize = 384;
}

/// The size of a completion.
pub(super) const CQE_SIZE: usize = 48;

/// The lengths that end a request's header. SGEs or inline data follow.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Lengths {
    pub(super) bytes: u32,
    _unused: [u32; 2],
    pub(super) sges: u32,
    _unused_too: [u32; 2],
}

/// The header of a receive request.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct RecvWqe {
    pub(super) id: u64,
    _unused: u64,
    pub(super) lengths: Lengths,
}

/// The header of a send request.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct SendWqe {
    pub(super) id: u64,
    _unused: u32,
    pub(super) opcode: u32,
    pub(super) flags: u32,
    /// Immediate data in network order, or a key to invalidate.
    pub(super) extra: u32,
    /// Starts with the structure below that the opcode selects.
    pub(super) operands: [u8; 120],
    _unused_too: [u8; 40],
    pub(super) lengths: Lengths,
}

static_assert!(size_of::<RecvWqe>() == 40 && size_of::<SendWqe>() == 208);

macro_rules! layouts {
    ($($(#[$doc:meta])* $vis:vis $name:ident { $($field:ident: $type:ty),+ $(,)? })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
        #[repr(C)]
        $vis struct $name {
            $($vis $field: $type,)+
        }
    )+};
}

layouts! {
    /// The operands of READ, WRITE and ATOMIC WRITE.
    pub(super) Rdma { addr: u64, key: u32, reserved: u32 }
    /// The operands of compare-and-swap and fetch-and-add.
    pub(super) Atomic { addr: u64, compare_add: u64, swap: u64, key: u32, reserved: u32 }
    /// The operands of FLUSH, whose length is in [`Lengths`].
    pub(super) Flush { addr: u64, unused: u32, key: u32, placement: u8, level: u8, pad: [u8; 6] }
    /// The operands of a datagram.
    pub(super) Ud { qp: u32, qkey: u32, unused: u32, handle: u32 }
    /// The operands of a window's binding.
    pub(super) Bind { addr: u64, length: u64, region: u32, window: u32, key: u32, access: u32 }
    /// The operands of a kernel user's datagram, which has no handle number. No part of the ABI.
    pub(super) KernelUd {
        ud: Ud, source: [u8; 16], dest: [u8; 16], ifindex: i32, flow_label: u32,
        hop_limit: u8, traffic_class: u8, local: u8, pad: u8,
    }
    /// The operands of a kernel user's fast registration. No part of the ABI.
    pub(super) Register { iova: u64, length: u64, key: u32, access: u32, page_size: u32, pad: u32 }

    /// Where to map a ring: the reply to creating or resizing a completion queue.
    pub(crate) MapInfo { offset: u64, size: u32, pad: u32 }
    /// The reply to creating a queue pair.
    pub(crate) QpReply { recv: MapInfo, send: MapInfo }
    /// The reply to creating a shared receive queue.
    pub(crate) SrqReply { ring: MapInfo, number: u32, reserved: u32 }
    /// The request to resize a shared receive queue: where the process wants a [`MapInfo`].
    pub(crate) SrqResize { reply_to: u64 }
    /// The reply to creating an address handle.
    pub(crate) AhReply { number: u32, reserved: u32 }
}

impl TryFrom<Offer> for MapInfo {
    type Error = Error;

    fn try_from(offer: Offer) -> Result<Self> {
        Ok(Self {
            offset: offer.offset,
            size: offer.len.try_into()?,
            pad: 0,
        })
    }
}
