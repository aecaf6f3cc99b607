// SPDX-License-Identifier: GPL-2.0

//! The layouts that the stock rxe provider shares with the kernel (`rdma_user_rxe.h`).

use kernel::prelude::*;
use rdma::verbs::Offer;
use zerocopy_derive::Immutable;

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
pub(super) struct RecvHeader {
    pub(super) id: u64,
    _unused: u64,
    pub(super) lengths: Lengths,
}

/// The start of a send request's header. Nothing more of it is used before its [`Lengths`].
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct SendHeader {
    pub(super) id: u64,
    _unused: u32,
    pub(super) opcode: u32,
    pub(super) flags: u32,
    /// Immediate data in network order, or a key to invalidate.
    pub(super) extra: u32,
    /// Starts with the structure below that the opcode selects.
    pub(super) operands: [u8; 32],
}

/// Where in that header those are.
pub(super) const SEND_LENGTHS: usize = 184;

static_assert!(size_of::<RecvHeader>() == 40 && SEND_LENGTHS + size_of::<Lengths>() == 208);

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
    pub(super) Ud { qp: u32, qkey: u32, unused: u32, ah: u32 }
    /// The operands of a window's binding.
    pub(super) Bind { addr: u64, length: u64, region: u32, window: u32, key: u32, access: u32 }

    /// A completion: `struct ib_uverbs_wc`, which the provider reads as a `struct ibv_wc`.
    pub(super) Cqe {
        id: u64, status: u32, opcode: u32, vendor_error: u32, len: u32, extra: u32, qp: u32,
        source_qp: u32, flags: u32, pkey_index: u16, source_lid: u16, service_level: u8,
        path_bits: u8, port: u8, reserved: u8,
    }

    /// Where to map a ring: the reply to creating or resizing a completion queue.
    pub(super) MapInfo { offset: u64, size: u32, pad: u32 }
    /// The reply to creating a queue pair.
    pub(super) QpReply { recv: MapInfo, send: MapInfo }
    /// The reply to creating a shared receive queue.
    pub(super) SrqReply { ring: MapInfo, number: u32, reserved: u32 }
    /// The reply to creating an address handle.
    pub(super) AhReply { number: u32, reserved: u32 }
}

static_assert!(size_of::<Cqe>() == 48);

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
