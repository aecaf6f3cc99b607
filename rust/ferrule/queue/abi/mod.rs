// SPDX-License-Identifier: GPL-2.0

//! The user ABIs: how each provider lays out its requests, its completions and the replies to its
//! verbs.
//!
//! An ABI only translates. What a request may be is in [`Rules`], and how a ring is filled and
//! emptied is in `ring`. To add one, give it a folder like `rxe` and a variant of [`Abi`].

mod rxe;

pub(crate) use rxe::{DRIVER_ID, VERSION};

use super::{rules::RecvWqe, Destination, Request, Rules};
use kernel::prelude::*;
use rdma::{
    base::Span,
    verbs::{Completion, Offer, Sge},
};

/// The ABI of one user context, and so of every queue that is made through it.
#[derive(Clone, Copy)]
pub(crate) enum Abi {
    /// That of the stock rxe provider.
    Rxe,
}

/// The process behind a verb.
pub(crate) type User<'a> = rdma::verbs::User<'a, Abi>;

/// What a process must be told of an object that it has made or resized.
pub(crate) enum Reply {
    Cq(Offer),
    ResizedCq(Offer),
    Qp {
        send: Offer,
        /// `None` if it uses a shared receive queue.
        recv: Option<Offer>,
    },
    Srq(Offer),
    ResizedSrq(Offer),
    /// The number by which requests name an address handle.
    Ah(u32),
}

impl Reply {
    /// Writes the reply in the ABI of `user`. Sleeps.
    pub(crate) fn send(self, user: &User<'_>) -> Result {
        match user.context() {
            Abi::Rxe => rxe::reply(self, user),
        }
    }
}

impl Abi {
    /// The bytes in an entry of a completion queue.
    pub(super) fn cqe_size(self) -> usize {
        match self {
            Self::Rxe => rxe::CQE_SIZE,
        }
    }

    /// The bytes in an entry of a send queue, besides its SGEs or inline data.
    pub(super) fn send_header_size(self) -> usize {
        match self {
            Self::Rxe => rxe::SEND_HEADER_SIZE,
        }
    }

    /// The bytes in an entry of a receive queue, besides its SGEs.
    pub(super) fn recv_header_size(self) -> usize {
        match self {
            Self::Rxe => rxe::RECV_HEADER_SIZE,
        }
    }

    #[inline]
    pub(super) fn write_completion(self, completion: &Completion, entry: Span<'_>) {
        match self {
            Self::Rxe => rxe::write_completion(completion, entry),
        }
    }

    /// Copies a request out of `entry`, its SGEs or inline data into `room`, and checks the copy.
    ///
    /// `ah` looks up an address handle by its number.
    #[inline]
    pub(super) fn read_send(
        self,
        entry: Span<'_>,
        rules: &Rules,
        room: &mut [Sge],
        ah: impl FnOnce(u32) -> Option<Destination>,
    ) -> Request {
        match self {
            Self::Rxe => rxe::read_send(entry, rules, room, ah),
        }
    }

    /// Copies the header of a receive request out of `entry`. Its SGEs follow the header.
    #[inline]
    pub(super) fn read_recv(self, entry: Span<'_>) -> RecvWqe {
        match self {
            Self::Rxe => rxe::read_recv(entry),
        }
    }
}
