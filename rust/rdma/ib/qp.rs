// SPDX-License-Identifier: GPL-2.0

//! The services, states and settings of queue pairs.

use super::{Access, Address, Mtu};
use core::fmt;

/// The transport service of a queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum QpKind {
    /// Reliable connection.
    Rc = 2,
    /// Unreliable connection.
    Uc = 3,
    /// Unreliable datagram.
    Ud = 4,
    /// QP1, the datagram queue pair of the management layer.
    Gsi = 1,
}

impl QpKind {
    /// Whether each send names its own destination.
    #[inline]
    pub fn is_datagram(self) -> bool {
        matches!(self, Self::Ud | Self::Gsi)
    }
}

impl fmt::Display for QpKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rc => "RC",
            Self::Uc => "UC",
            Self::Ud => "UD",
            Self::Gsi => "GSI",
        })
    }
}

/// An end of an XRC connection (IBA annex A14). Each is half of a reliable connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Xrc {
    /// It only sends, and each request names a shared receive queue of the peer.
    Initiator = 9,
    /// It only receives, for the shared receive queues of its XRC domain.
    Target = 10,
}

/// The state of a queue pair (IBA 10.3.1).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum QpState {
    /// Nothing may be posted.
    Reset = 0,
    /// Receives may be posted.
    Init = 1,
    /// Ready to receive.
    Rtr = 2,
    /// Ready to send.
    Rts = 3,
    /// The send queue finishes what it started and starts nothing more.
    Sqd = 4,
    /// The send queue of an unreliable service has failed; receiving goes on.
    Sqe = 5,
    /// Every request is flushed.
    Error = 6,
}

impl QpState {
    /// The state whose number is `raw`.
    #[inline]
    pub fn from_raw(raw: u32) -> Option<Self> {
        Some(match raw {
            0 => Self::Reset,
            1 => Self::Init,
            2 => Self::Rtr,
            3 => Self::Rts,
            4 => Self::Sqd,
            5 => Self::Sqe,
            6 => Self::Error,
            _ => return None,
        })
    }
}

impl fmt::Display for QpState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reset => "RESET",
            Self::Init => "INIT",
            Self::Rtr => "RTR",
            Self::Rts => "RTS",
            Self::Sqd => "SQD",
            Self::Sqe => "SQE",
            Self::Error => "ERR",
        })
    }
}

/// What `modify_qp` sets, named as in `struct ib_qp_attr`. Each field is within its width on the
/// wire.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct QpSettings {
    pub access: Access,
    pub qkey: u32,
    pub address: Option<Address>,
    pub mtu: Mtu,
    pub dest_qp: u32,
    pub rq_psn: u32,
    pub sq_psn: u32,
    pub timeout: u8,
    pub retry_cnt: u8,
    pub rnr_retry: u8,
    pub min_rnr_timer: u8,
    pub max_rd_atomic: u8,
    pub max_dest_rd_atomic: u8,
    /// In kbit/s. Zero is no limit.
    pub rate_limit: u32,
}

impl Default for QpSettings {
    fn default() -> Self {
        Self {
            access: Access::empty(),
            qkey: 0,
            address: None,
            mtu: Mtu::MIN,
            dest_qp: 0,
            rq_psn: 0,
            sq_psn: 0,
            timeout: 0,
            retry_cnt: 0,
            rnr_retry: 0,
            min_rnr_timer: 0,
            max_rd_atomic: 0,
            max_dest_rd_atomic: 0,
            rate_limit: 0,
        }
    }
}
