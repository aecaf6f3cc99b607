// SPDX-License-Identifier: GPL-2.0

//! The pieces that the buffer of a work request is made of.

use kernel::prelude::*;
use zerocopy_derive::{Immutable, KnownLayout};

/// A scatter/gather element, laid out as `struct ib_sge` and as in the user ABI.
///
/// It needs no alignment, since kernel users such as iSER keep theirs in packed structures.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, packed)]
pub struct Sge {
    /// Where it starts, as the key translates it.
    pub addr: u64,
    /// Its length in bytes.
    pub len: u32,
    /// Its key.
    pub key: u32,
}
