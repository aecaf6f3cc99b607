// SPDX-License-Identifier: GPL-2.0

//! The pure files of the driver's `memory`.

#[path = "../../../../rust/ferrule/memory/access.rs"]
mod access;
#[path = "../../../../rust/ferrule/memory/refusal.rs"]
mod refusal;

pub(crate) use access::{Accessor, Bind, FastReg, Need, Range};
pub(crate) use refusal::{Refusal, Rule};
