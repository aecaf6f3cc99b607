// SPDX-License-Identifier: GPL-2.0

//! Work queues and completion queues.
//!
//! Requests reach the driver through rings in the rxe provider's format. Kernel users write into
//! the same rings, so that there is one way in. A process can rewrite a ring at any time: each
//! entry is copied once, only the copy is checked and used, and the driver's own indices are
//! private.

pub(crate) mod abi;
mod cq;
mod fifo;
mod recv;
mod request;
mod ring;
mod send;
mod wqe;

pub(crate) use cq::Cq;
pub(crate) use fifo::Fifo;
pub(crate) use recv::RecvQueue;
pub(crate) use request::{Action, BadWqe, Data, Destination, Receive, Remote, Request};
pub(crate) use send::{SendPoster, SendQueue};
pub(crate) use wqe::Rules;
