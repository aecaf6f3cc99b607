// SPDX-License-Identifier: GPL-2.0

//! What a device without hardware needs, and a driver for a card does not.

pub mod dma;
mod link;
pub mod net;
mod shared;

pub use link::{LinkDriver, LinkType};
pub use shared::SharedMemory;
