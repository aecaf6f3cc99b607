// SPDX-License-Identifier: GPL-2.0

//! Work requests as kernel users post them.

use super::{ah, Access, Address, AhOps, Sge};
use bindings::{ib_recv_wr, ib_send_wr};
use kernel::prelude::*;

/// The values of `enum ib_wr_opcode`. All but `REG_MR` are also those of the user ABI.
#[allow(missing_docs)]
pub mod opcode {
    pub use bindings::{
        IB_WR_ATOMIC_CMP_AND_SWP as COMPARE_SWAP, IB_WR_ATOMIC_FETCH_AND_ADD as FETCH_ADD,
        IB_WR_ATOMIC_WRITE as ATOMIC_WRITE, IB_WR_BIND_MW as BIND, IB_WR_FLUSH as FLUSH,
        IB_WR_LOCAL_INV as LOCAL_INV, IB_WR_RDMA_READ as READ, IB_WR_RDMA_WRITE as WRITE,
        IB_WR_RDMA_WRITE_WITH_IMM as WRITE_WITH_IMM, IB_WR_REG_MR as REG_MR, IB_WR_SEND as SEND,
        IB_WR_SEND_WITH_IMM as SEND_WITH_IMM, IB_WR_SEND_WITH_INV as SEND_WITH_INV,
    };
}

kernel::impl_flags!(
    /// A set of [`SendFlag`]s.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct SendFlags(u32);

    /// One of `enum ib_send_flags`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum SendFlag {
        /// Start only after earlier READs and atomics have completed.
        Fence = bindings::IB_SEND_FENCE as u32,
        /// Complete visibly even on success.
        Signaled = bindings::IB_SEND_SIGNALED as u32,
        /// Wake a receiver that waits for solicited completions.
        Solicited = bindings::IB_SEND_SOLICITED as u32,
        /// The data is taken when the request is posted.
        Inline = bindings::IB_SEND_INLINE as u32,
    }
);

impl SendFlags {
    /// The known flags among `bits`.
    #[inline]
    pub const fn from_bits(bits: u32) -> Self {
        Self(bits & Self::all_bits())
    }
}

/// # Safety
///
/// If `count` is positive, `list` points to that many elements that do not change during `'a`.
unsafe fn sges<'a>(list: *const bindings::ib_sge, count: c_int) -> &'a [Sge] {
    match usize::try_from(count) {
        Ok(0) | Err(_) => &[],
        // SAFETY: The caller guarantees it, and the layouts agree.
        Ok(count) => unsafe { core::slice::from_raw_parts(list.cast(), count) },
    }
}

/// What a send request has beyond the fields that all have.
#[allow(missing_docs)]
pub enum Operands<'a> {
    None,
    /// READ and WRITE.
    Rdma {
        addr: u64,
        key: u32,
    },
    /// Compare-and-swap and fetch-and-add.
    Atomic {
        addr: u64,
        key: u32,
        compare_add: u64,
        swap: u64,
    },
    /// A SEND on a datagram queue pair.
    Datagram {
        address: &'a Address,
        qp: u32,
        qkey: u32,
    },
    /// `REG_MR`: the new key, and the region as its last mapping left it.
    Register {
        key: u32,
        access: Access,
        iova: u64,
        length: u64,
        page_size: u32,
    },
}

/// A `struct ib_send_wr`.
///
/// # Invariants
///
/// If `flags` has [`SendFlag::Inline`], `sges` are ranges of readable kernel memory.
pub struct SendRequest<'a> {
    /// What its completion will carry.
    pub id: u64,
    /// One of [`opcode`], or a value that the driver does not know.
    pub opcode: u32,
    /// Immediate data in network order, or the key to invalidate.
    pub extra: u32,
    /// The rest.
    pub operands: Operands<'a>,
    flags: SendFlags,
    sges: &'a [Sge],
}

impl<'a> SendRequest<'a> {
    /// # Safety
    ///
    /// A kernel user is posting `wr` to a queue pair of a `Device<T>`, which is a datagram queue
    /// pair if `datagram` is true, and that call lasts for `'a`.
    pub(super) unsafe fn from_raw<T: AhOps>(wr: *const ib_send_wr, datagram: bool) -> Self {
        use opcode::*;
        // SAFETY: The opcode and the kind of queue pair say which structure `wr` starts. The user
        // keeps the handle or region that it names alive.
        unsafe {
            let operands = match (*wr).opcode {
                SEND | SEND_WITH_IMM if datagram => {
                    let wr = &*wr.cast::<bindings::ib_ud_wr>();
                    Operands::Datagram {
                        address: ah::address::<T>(wr.ah),
                        qp: wr.remote_qpn,
                        qkey: wr.remote_qkey,
                    }
                }
                _ if datagram => Operands::None,
                READ | WRITE | WRITE_WITH_IMM => {
                    let wr = &*wr.cast::<bindings::ib_rdma_wr>();
                    let (addr, key) = (wr.remote_addr, wr.rkey);
                    Operands::Rdma { addr, key }
                }
                COMPARE_SWAP | FETCH_ADD => {
                    let wr = &*wr.cast::<bindings::ib_atomic_wr>();
                    Operands::Atomic {
                        addr: wr.remote_addr,
                        key: wr.rkey,
                        compare_add: wr.compare_add,
                        swap: wr.swap,
                    }
                }
                REG_MR => {
                    let wr = &*wr.cast::<bindings::ib_reg_wr>();
                    Operands::Register {
                        key: wr.key,
                        access: Access::from_bits(wr.access as u32),
                        iova: (*wr.mr).iova,
                        length: (*wr.mr).length,
                        page_size: (*wr.mr).page_size,
                    }
                }
                _ => Operands::None,
            };
            // INVARIANT: The addresses of an inline request are kernel pointers.
            Self {
                id: (*wr).__bindgen_anon_1.wr_id,
                opcode: (*wr).opcode,
                extra: (*wr).ex.imm_data,
                operands,
                flags: SendFlags::from_bits((*wr).send_flags as u32),
                sges: sges((*wr).sg_list, (*wr).num_sge),
            }
        }
    }

    /// Its flags.
    pub fn flags(&self) -> SendFlags {
        self.flags
    }

    /// Its scatter/gather list.
    pub fn sges(&self) -> &'a [Sge] {
        self.sges
    }

    /// The pieces of its data, if it is inline.
    pub fn inline_data(&self) -> Option<impl Iterator<Item = &'a [u8]>> {
        let pieces = self.sges.iter().filter(|sge| sge.len != 0).map(|sge| {
            let data = core::ptr::with_exposed_provenance(sge.addr as usize);
            // SAFETY: By the invariant, since the iterator is only returned for inline requests.
            unsafe { core::slice::from_raw_parts(data, sge.len as usize) }
        });
        self.flags.contains(SendFlag::Inline).then_some(pieces)
    }
}

/// A `struct ib_recv_wr`.
pub struct RecvRequest<'a> {
    /// What its completion will carry.
    pub id: u64,
    /// Its buffer.
    pub sges: &'a [Sge],
}

/// Passes each request of a chain to `post`, up to the first that fails, which goes to `bad`.
///
/// # Safety
///
/// `wr` and `bad` are the arguments of a `post_recv` or `post_srq_recv` in progress.
pub(super) unsafe fn post_receives(
    mut wr: *const ib_recv_wr,
    bad: *mut *const ib_recv_wr,
    mut post: impl FnMut(RecvRequest<'_>) -> Result,
) -> c_int {
    // SAFETY: The chain is valid and `bad` is writable. A request may be reused as soon as it is
    // posted, so its successor is read first.
    unsafe {
        while !wr.is_null() {
            let (next, id) = ((*wr).next, (*wr).__bindgen_anon_1.wr_id);
            let sges = sges((*wr).sg_list, (*wr).num_sge);
            if let Err(error) = post(RecvRequest { id, sges }) {
                bad.write(wr);
                return error.to_errno();
            }
            wr = next;
        }
    }
    0
}
