// SPDX-License-Identifier: GPL-2.0

//! A send request, as the driver keeps it from the ring until it completes.

use crate::{
    ids::{Iova, Key, QpNumber},
    memory::{Bind, FastReg},
    wire::{Extra, Path},
};
use rdma::verbs::{CompletionKind, Sge, Status};

/// What is wrong with a request, and the status that says so.
#[derive(Clone, Copy)]
pub(crate) struct Flaw(pub(crate) Status, pub(crate) &'static str);

impl Flaw {
    pub(super) const TOO_MANY_SGES: Self = Self(
        Status::LocalOperation,
        "it has more SGEs than its queue was created for",
    );

    /// The sum of the lengths, if each is within `max_sge_len`.
    #[inline]
    pub(super) fn total(sges: &[Sge], max_sge_len: u32) -> Result<u64, Self> {
        sges.iter().try_fold(0u64, |sum, sge| {
            (sge.len <= max_sge_len)
                .then(|| sum.saturating_add(sge.len.into()))
                .ok_or(Self(
                    Status::LocalLength,
                    "an SGE is longer than the largest DMA segment",
                ))
        })
    }
}

/// Where messages go.
#[derive(Clone, Copy)]
pub(crate) struct Destination {
    pub(crate) path: Path,
    /// Whether they are copied within the device and make no packets.
    pub(crate) local: bool,
}

/// A place in the peer's memory.
#[derive(Clone, Copy)]
pub(crate) struct Remote {
    pub(crate) iova: Iova,
    pub(crate) key: Key,
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Send(Extra),
    Write(Remote, Extra),
    Datagram {
        to: Destination,
        qp: QpNumber,
        qkey: u32,
        extra: Extra,
    },
    Read(Remote),
    CompareSwap {
        at: Remote,
        compare: u64,
        swap: u64,
    },
    FetchAdd(Remote, u64),
    AtomicWrite(Remote),
    Flush {
        at: Remote,
        placement: u8,
        whole_region: bool,
    },
    Bind(Bind),
    Register(FastReg),
    Invalidate(Key),
    /// The entry made no sense.
    Invalid(Flaw),
}

impl Action {
    /// Whether only a response of its own completes it, and no mere acknowledgement.
    #[inline]
    pub(crate) fn wants_response(&self) -> bool {
        self.fills_buffer() || matches!(self, Self::AtomicWrite(_) | Self::Flush { .. })
    }

    /// Whether its SGEs are written and not read.
    #[inline]
    pub(crate) fn fills_buffer(&self) -> bool {
        matches!(
            self,
            Self::Read(_) | Self::CompareSwap { .. } | Self::FetchAdd(..)
        )
    }

    #[inline]
    pub(crate) fn kind(&self) -> CompletionKind {
        match self {
            Self::Send(_) | Self::Datagram { .. } | Self::Invalid(_) => CompletionKind::Send,
            Self::Write(..) => CompletionKind::Write,
            Self::Read(_) => CompletionKind::Read,
            Self::CompareSwap { .. } => CompletionKind::CompareSwap,
            Self::FetchAdd(..) => CompletionKind::FetchAdd,
            Self::AtomicWrite(_) => CompletionKind::AtomicWrite,
            Self::Flush { .. } => CompletionKind::Flush,
            Self::Bind(_) => CompletionKind::Bind,
            Self::Register(_) => CompletionKind::Register,
            Self::Invalidate(_) => CompletionKind::Invalidate,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub(crate) id: u64,
    pub(crate) action: Action,
    /// The length of the message.
    pub(crate) len: u32,
    /// How many SGEs it has, or `None` if its data is inline.
    pub(super) sges: Option<u8>,
    pub(crate) signaled: bool,
    pub(crate) solicited: bool,
    pub(crate) fence: bool,
    /// Whether it has passed its checks and been given sequence numbers.
    pub(crate) started: bool,
    /// The status that it will complete with, once those before it have completed.
    pub(crate) failed: Option<Status>,
    /// Its sequence numbers, from `first` up to `end`.
    pub(crate) first: u64,
    pub(crate) end: u64,
}
