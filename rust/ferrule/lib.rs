// SPDX-License-Identifier: GPL-2.0

//! Ferrule, a software RoCEv2 adapter.

#![forbid(unsafe_code)]
#![allow(dead_code, unused_imports)]

mod device;
mod ids;
mod inject;
mod memory;
mod params;
mod wire;

use kernel::prelude::*;

module! {
    type: Ferrule,
    name: "ferrule",
    description: "Software RoCEv2 adapter",
    license: "GPL",
    alias: ["rdma-link-ferrule"],
}

struct Ferrule;

impl kernel::Module for Ferrule {
    fn init(_: &'static ThisModule) -> Result<Self> {
        params::check()?;
        Ok(Self)
    }
}
