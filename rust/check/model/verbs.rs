// SPDX-License-Identifier: GPL-2.0

//! The plain types of the verbs.

use super::Key;
use core::fmt;

/// An object, by the address that the program knows it by.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Handle(pub u64);

impl Key for Handle {
    fn bits(self) -> u64 {
        self.0
    }
}

/// The type of an object.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Kind {
    /// `ibv_context`.
    Context,
    /// `ibv_pd`.
    Pd,
    /// `ibv_mr`.
    Region,
    /// `ibv_mw`.
    Window,
    /// `ibv_ah`.
    Ah,
    /// `ibv_comp_channel`.
    Channel,
    /// `ibv_cq`.
    Cq,
    /// `ibv_srq`.
    Srq,
    /// `ibv_qp`.
    Qp,
    /// `rdma_event_channel`.
    CmChannel,
    /// `rdma_cm_id`.
    CmId,
    /// `rdma_cm_event`.
    CmEvent,
    /// `ibv_xrcd`.
    Xrcd,
    /// `ibv_dm`.
    DeviceMemory,
    /// `ibv_dmah`.
    DmaHandle,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Context => "context",
            Self::Pd => "PD",
            Self::Region => "memory region",
            Self::Window => "memory window",
            Self::Ah => "UD address handle",
            Self::Channel => "completion channel",
            Self::Cq => "CQ",
            Self::Srq => "shared receive queue",
            Self::Qp => "queue pair",
            Self::CmChannel => "CM event channel",
            Self::CmId => "CM id",
            Self::CmEvent => "CM event",
            Self::Xrcd => "domain of XRC",
            Self::DeviceMemory => "piece of device memory",
            Self::DmaHandle => "DMA handle",
        })
    }
}

/// Bytes under a local key. It is laid out as `ibv_sge`, so that a list of those needs no copy.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(C)]
pub struct Sge {
    /// In the region's own addresses, which need not be the process's.
    pub address: u64,
    /// In bytes.
    pub length: u32,
    /// The `lkey`.
    pub key: u32,
}

pub(super) fn total(sges: &[Sge]) -> u64 {
    sges.iter().map(|sge| u64::from(sge.length)).sum()
}

/// The service of a queue pair.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum QpType {
    /// Reliable connected.
    Rc,
    /// Unreliable connected.
    Uc,
    /// Unreliable datagram.
    Ud,
    /// XRC, raw packets, or a vendor's own.
    Other,
}

/// The state of a queue pair.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum QpState {
    /// As created.
    Reset,
    /// It takes receives.
    Init,
    /// Ready to receive.
    Rtr,
    /// Ready to send.
    Rts,
    /// Its send queue drains.
    Sqd,
    /// It flushes its requests.
    Error,
}

impl fmt::Display for QpState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reset => "RESET",
            Self::Init => "INIT",
            Self::Rtr => "RTR",
            Self::Rts => "RTS",
            Self::Sqd => "SQD",
            Self::Error => "ERR",
        })
    }
}

/// The sizes of a queue pair, with the names of `ibv_qp_cap`.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Capacity {
    pub max_send_wr: u32,
    pub max_recv_wr: u32,
    pub max_send_sge: u32,
    pub max_recv_sge: u32,
    pub max_inline_data: u32,
}

/// What a device allows, with the names of `ibv_device_attr`.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Limits {
    pub max_qp: u64,
    pub max_qp_wr: u64,
    pub max_sge: u64,
    pub max_cq: u64,
    pub max_cqe: u64,
    pub max_mr: u64,
    pub max_mr_size: u64,
    pub max_pd: u64,
    pub max_ah: u64,
    pub max_srq: u64,
    pub max_srq_wr: u64,
    pub max_srq_sge: u64,
    pub max_qp_rd_atom: u64,
    pub max_qp_init_rd_atom: u64,
    /// As in `ibv_context`.
    pub num_comp_vectors: u64,
    /// Its queue pairs change state in the kernel, unseen.
    pub iwarp: bool,
    /// It is a software device, which accepts more than `max_send_wr` send requests.
    pub software: bool,
}

/// Why a call failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Errno(pub i32);

impl Errno {
    /// `ENOMEM`.
    pub const NO_MEMORY: Self = Self(12);
    /// `EFAULT`.
    pub const FAULT: Self = Self(14);
    /// `EBUSY`.
    pub const BUSY: Self = Self(16);
    /// `EINVAL`.
    pub const INVALID: Self = Self(22);
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            1 => "EPERM",
            2 => "ENOENT",
            4 => "EINTR",
            9 => "EBADF",
            12 => "ENOMEM",
            13 => "EACCES",
            14 => "EFAULT",
            16 => "EBUSY",
            19 => "ENODEV",
            22 => "EINVAL",
            24 => "EMFILE",
            95 => "EOPNOTSUPP",
            98 => "EADDRINUSE",
            99 => "EADDRNOTAVAIL",
            101 => "ENETUNREACH",
            110 => "ETIMEDOUT",
            111 => "ECONNREFUSED",
            other => return write!(f, "errno {other}"),
        })
    }
}

/// An `ibv_wc_status`. It prints with its usual cause.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Status(pub u32);

impl Status {
    /// `IBV_WC_SUCCESS`.
    pub const SUCCESS: Self = Self(0);
    /// `IBV_WC_LOC_LEN_ERR`.
    pub const LENGTH: Self = Self(1);
    /// `IBV_WC_LOC_PROT_ERR`.
    pub const PROTECTION: Self = Self(4);
    /// `IBV_WC_WR_FLUSH_ERR`.
    pub const FLUSHED: Self = Self(5);
    /// `IBV_WC_RNR_RETRY_EXC_ERR`.
    pub const NO_RECEIVE: Self = Self(13);
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            1 => "IBV_WC_LOC_LEN_ERR: the message is too long",
            2 => "IBV_WC_LOC_QP_OP_ERR: the queue pair cannot carry out such a request",
            4 => "IBV_WC_LOC_PROT_ERR: a local key does not allow the access",
            6 => "IBV_WC_MW_BIND_ERR: the window or its region does not allow the bind",
            9 => {
                "IBV_WC_REM_INV_REQ_ERR: the peer's receive is too short, or its queue pair does \
                  not allow the operation"
            }
            10 => {
                "IBV_WC_REM_ACCESS_ERR: the rkey, the remote range or the peer's rights are wrong"
            }
            11 => "IBV_WC_REM_OP_ERR: the peer's receive has a bad SGE",
            12 => {
                "IBV_WC_RETRY_EXC_ERR: the peer is gone, not yet in RTR, or at another address, \
                   QP number or PSN"
            }
            13 => "IBV_WC_RNR_RETRY_EXC_ERR: the peer has no receive posted",
            other => return write!(f, "status {other}"),
        })
    }
}

/// A queue pair as it was created.
#[derive(Clone, Copy)]
pub struct NewQp {
    /// Its context.
    pub context: Handle,
    /// Its `qp_num`.
    pub number: u32,
    /// Its service.
    pub service: QpType,
    /// Its PD.
    pub pd: Option<Handle>,
    /// The CQ of its sends.
    pub send_cq: Option<Handle>,
    /// The CQ of its receives.
    pub recv_cq: Option<Handle>,
    /// Its shared receive queue.
    pub srq: Option<Handle>,
    /// The queue sizes that the provider granted.
    pub capacity: Capacity,
    /// Its `sq_sig_all`.
    pub signals_all: bool,
}

/// What a send request does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opcode {
    /// A SEND of any kind.
    Send,
    /// An RDMA WRITE, with or without immediate data.
    Write,
    /// An RDMA READ.
    Read,
    /// Compare and swap, or fetch and add.
    Atomic,
    /// The bind of a memory window, with its length in bytes.
    Bind(u64),
    /// Anything else, whose SGEs are not judged.
    Other,
}

impl Opcode {
    pub(super) fn fills(self) -> bool {
        matches!(self, Self::Read | Self::Atomic)
    }

    pub(super) fn carries_data(self) -> bool {
        matches!(self, Self::Send | Self::Write)
    }
}

/// A send request as it is posted.
#[derive(Clone, Copy)]
pub struct Send<'a> {
    /// Its `wr_id`.
    pub id: u64,
    /// What it does.
    pub opcode: Opcode,
    /// `IBV_SEND_SIGNALED`.
    pub signaled: bool,
    /// `IBV_SEND_FENCE`.
    pub fence: bool,
    /// `IBV_SEND_INLINE`.
    pub inline: bool,
    /// Its local bytes.
    pub sges: &'a [Sge],
    /// The peer's address that an atomic works on.
    pub remote_address: u64,
    /// Its address handle, or the window and the region of its bind.
    pub names: [Option<Handle>; 2],
}
