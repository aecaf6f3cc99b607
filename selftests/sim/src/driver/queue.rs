// SPDX-License-Identifier: GPL-2.0

//! The pure files of the driver's `queue`.

#[path = "../../../../rust/ferrule/queue/fifo.rs"]
mod fifo;
#[path = "../../../../rust/ferrule/queue/request.rs"]
mod request;

pub(crate) use fifo::Fifo;
pub(crate) use request::{Action, BadWqe, Data, Destination, Receive, Remote, Request};
