// SPDX-License-Identifier: GPL-2.0

//! What a device without hardware needs, and a driver for a card does not.

pub mod dma;
mod doorbell;
mod link;
pub mod net;
mod shared;

pub use doorbell::{Doorbell, DoorbellFile};
pub use link::{LinkDriver, LinkType};
pub use shared::SharedMemory;
