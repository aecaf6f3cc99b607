// SPDX-License-Identifier: GPL-2.0

//! Numbers that must not be mixed up.

/// A local or remote memory key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Key(pub(crate) u32);

/// An address as work requests and packets give it, which only a key can translate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Iova(pub(crate) u64);

/// A protection domain. No two domains of a device ever have the same number, and none has zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PdId(pub(crate) u64);

/// A queue pair's number, of which the wire carries 24 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct QpNumber(pub(crate) u32);

/// An XRC domain. Its numbers are of the same series as those of protection domains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct XrcdId(pub(crate) u64);

/// The number of an XRC domain's shared receive queue, of which the wire carries 24 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SrqNumber(pub(crate) u32);

impl QpNumber {
    /// The queue pair of the general services interface.
    pub(crate) const GSI: Self = Self(1);
    /// The destination of every multicast packet.
    pub(crate) const MULTICAST: Self = Self(0xff_ffff);
}
