// SPDX-License-Identifier: GPL-2.0

//! The pure files of the driver's `memory`.

#[path = "../../../../rust/ferrule/memory/access.rs"]
mod access;
#[path = "../../../../rust/ferrule/memory/keys/fifo.rs"]
mod fifo;
#[path = "../../../../rust/ferrule/memory/keys/grant.rs"]
pub(crate) mod grant;
#[path = "../../../../rust/ferrule/memory/refusal.rs"]
mod refusal;
#[path = "../../../../rust/ferrule/memory/paging/streams.rs"]
mod streams;

pub(crate) use access::{Accessor, Bind, FastReg, Need, Purpose, Range};
pub(crate) use refusal::{Refusal, Rule};
