// SPDX-License-Identifier: GPL-2.0

//! The transport headers byte for byte, and the opcodes (IBA 9.2 and 9.3).

use super::{Aeth, Deth, Nak, Reth, Syndrome};
use crate::ids::{Iova, Key, QpNumber};
use kernel::prelude::*;
use zerocopy_derive::Immutable;

/// An opcode is a service in its top three bits and an operation in the other five.
pub(super) mod opcode {
    pub(crate) const SERVICE_MASK: u8 = 0xe0;
    pub(crate) const RC: u8 = 0x00;
    pub(crate) const UC: u8 = 0x20;
    pub(crate) const UD: u8 = 0x60;
    pub(crate) const XRC: u8 = 0xa0;

    /// A whole opcode, of no service.
    pub(crate) const CNP: u8 = 0x81;

    pub(crate) const SEND_FIRST: u8 = 0x00;
    pub(crate) const SEND_MIDDLE: u8 = 0x01;
    pub(crate) const SEND_LAST: u8 = 0x02;
    pub(crate) const SEND_LAST_IMMEDIATE: u8 = 0x03;
    pub(crate) const SEND_ONLY: u8 = 0x04;
    pub(crate) const SEND_ONLY_IMMEDIATE: u8 = 0x05;
    pub(crate) const WRITE_FIRST: u8 = 0x06;
    pub(crate) const WRITE_MIDDLE: u8 = 0x07;
    pub(crate) const WRITE_LAST: u8 = 0x08;
    pub(crate) const WRITE_LAST_IMMEDIATE: u8 = 0x09;
    pub(crate) const WRITE_ONLY: u8 = 0x0a;
    pub(crate) const WRITE_ONLY_IMMEDIATE: u8 = 0x0b;
    pub(crate) const READ: u8 = 0x0c;
    pub(crate) const RESPONSE_FIRST: u8 = 0x0d;
    pub(crate) const RESPONSE_MIDDLE: u8 = 0x0e;
    pub(crate) const RESPONSE_LAST: u8 = 0x0f;
    pub(crate) const RESPONSE_ONLY: u8 = 0x10;
    pub(crate) const ACK: u8 = 0x11;
    pub(crate) const ATOMIC_ACK: u8 = 0x12;
    pub(crate) const COMPARE_SWAP: u8 = 0x13;
    pub(crate) const FETCH_ADD: u8 = 0x14;
    pub(crate) const SEND_LAST_INVALIDATE: u8 = 0x16;
    pub(crate) const SEND_ONLY_INVALIDATE: u8 = 0x17;
    pub(crate) const FLUSH: u8 = 0x1c;
    pub(crate) const ATOMIC_WRITE: u8 = 0x1d;
}

/// The low 24 bits of a word, which hold a QP number, a PSN or an MSN.
pub(super) const LOW_24: u32 = 0x00ff_ffff;

/// What follows the BTH of a CNP.
pub(super) const CNP_RESERVED: [u8; 16] = [0; 16];

/// The base transport header.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Bth {
    pub(super) opcode: u8,
    /// Solicited event, migration state, pad count and header version.
    pub(super) flags: u8,
    pub(super) pkey: [u8; 2],
    /// Congestion marks, which switches may change, then the destination QP.
    pub(super) dest: [u8; 4],
    /// The acknowledge request bit, then the PSN.
    pub(super) psn: [u8; 4],
}

impl Bth {
    pub(super) const SOLICITED: u8 = 0x80;
    /// The state of a QP that has no alternate path.
    pub(super) const MIGRATED: u8 = 0x40;
    pub(super) const PAD_SHIFT: u8 = 4;
    pub(super) const VERSION_MASK: u8 = 0x0f;
    /// Backward congestion notification, which a CNP has.
    pub(super) const BECN: u32 = 1 << 30;
    pub(super) const ACK_REQUEST: u32 = 1 << 31;
    pub(super) const DEFAULT_PKEY: u16 = 0xffff;
    pub(super) const FULL_MEMBER: u16 = 0x8000;
}

/// The RDMA extended transport header.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct RawReth {
    iova: [u8; 8],
    key: [u8; 4],
    len: [u8; 4],
}

impl RawReth {
    /// Names no memory: key 0 is never valid.
    pub(super) const EMPTY: Self = Self {
        iova: [0; 8],
        key: [0; 4],
        len: [0; 4],
    };

    pub(super) fn new(reth: Reth) -> Self {
        Self {
            iova: reth.iova.0.to_be_bytes(),
            key: reth.key.0.to_be_bytes(),
            len: reth.len.to_be_bytes(),
        }
    }

    pub(super) fn get(&self) -> Reth {
        Reth {
            iova: Iova(u64::from_be_bytes(self.iova)),
            key: Key(u32::from_be_bytes(self.key)),
            len: u32::from_be_bytes(self.len),
        }
    }
}

/// The datagram extended transport header.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct RawDeth {
    qkey: [u8; 4],
    source: [u8; 4],
}

impl RawDeth {
    pub(super) fn new(deth: Deth) -> Self {
        Self {
            qkey: deth.qkey.to_be_bytes(),
            source: (deth.source.0 & LOW_24).to_be_bytes(),
        }
    }

    pub(super) fn get(&self) -> Deth {
        Deth {
            qkey: u32::from_be_bytes(self.qkey),
            source: QpNumber(u32::from_be_bytes(self.source) & LOW_24),
        }
    }
}

/// The atomic extended transport header.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct AtomicEth {
    pub(super) iova: [u8; 8],
    pub(super) key: [u8; 4],
    pub(super) swap_or_add: [u8; 8],
    pub(super) compare: [u8; 8],
}

/// The flush extended transport header.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Feth {
    pub(super) reserved: [u8; 3],
    /// The selectivity level and the placement type.
    pub(super) bits: u8,
}

impl Feth {
    pub(super) const PLACEMENT_MASK: u8 = 0x0f;
    pub(super) const SELECTIVITY_MASK: u8 = 0x30;
    pub(super) const WHOLE_REGION: u8 = 0x10;
}

/// The acknowledge extended transport header: the syndrome, then the MSN.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct RawAeth([u8; 4]);

impl RawAeth {
    const KIND_MASK: u8 = 0x60;
    const CODE_MASK: u8 = 0x1f;
    const ACK: u8 = 0x00;
    const RNR: u8 = 0x20;
    const NAK: u8 = 0x60;
    /// The credit count that turns end-to-end flow control off (IBA 9.7.7.2).
    const NO_CREDITS: u8 = 0x1f;

    pub(super) const EMPTY: Self = Self([Self::ACK | Self::NO_CREDITS, 0, 0, 0]);

    pub(super) fn new(aeth: Aeth) -> Self {
        let syndrome = match aeth.syndrome {
            Syndrome::Ack => Self::ACK | Self::NO_CREDITS,
            Syndrome::Rnr(timer) => Self::RNR | (timer & Self::CODE_MASK),
            Syndrome::Nak(Nak::Sequence) => Self::NAK,
            Syndrome::Nak(Nak::InvalidRequest) => Self::NAK | 1,
            Syndrome::Nak(Nak::RemoteAccess) => Self::NAK | 2,
            Syndrome::Nak(Nak::RemoteOperation) => Self::NAK | 3,
            Syndrome::Nak(Nak::Other) => Self::NAK | 4,
        };
        Self(((u32::from(syndrome) << 24) | (aeth.msn & LOW_24)).to_be_bytes())
    }

    /// Returns `None` for the reserved kind of syndrome.
    pub(super) fn get(&self) -> Option<Aeth> {
        let [syndrome, ..] = self.0;
        let syndrome = match (syndrome & Self::KIND_MASK, syndrome & Self::CODE_MASK) {
            (Self::ACK, _) => Syndrome::Ack,
            (Self::RNR, timer) => Syndrome::Rnr(timer),
            (Self::NAK, 0) => Syndrome::Nak(Nak::Sequence),
            (Self::NAK, 1) => Syndrome::Nak(Nak::InvalidRequest),
            (Self::NAK, 2) => Syndrome::Nak(Nak::RemoteAccess),
            (Self::NAK, 3) => Syndrome::Nak(Nak::RemoteOperation),
            (Self::NAK, _) => Syndrome::Nak(Nak::Other),
            _ => return None,
        };
        Some(Aeth {
            syndrome,
            msn: u32::from_be_bytes(self.0) & LOW_24,
        })
    }
}
