// SPDX-License-Identifier: GPL-2.0

//! What libibverbs and uverbs dictate to both ABIs.

use kernel::{prelude::*, uaccess::UserSlice};
use rdma::verbs::{Completion, Extra, Udata};
use zerocopy::Immutable;

/// The fields of a `struct ibv_wc` that only some completions have.
pub(super) struct Extras {
    /// Immediate data in network order, or the key that was invalidated.
    pub(super) extra: u32,
    pub(super) source_qp: u32,
    pub(super) flags: u8,
    pub(super) service_level: u8,
}

impl Extras {
    // These are libibverbs' bits and not the kernel's, which has another `WITH_INV`.
    const GRH: u8 = 1 << 0;
    const WITH_IMM: u8 = 1 << 1;
    const WITH_INV: u8 = 1 << 3;

    #[inline]
    pub(super) fn of(completion: &Completion) -> Self {
        let (extra, flags) = match completion.extra {
            Extra::None => (0, 0),
            Extra::Immediate(data) => (data.to_be(), Self::WITH_IMM),
            Extra::Invalidated(key) => (key, Self::WITH_INV),
        };
        let datagram = completion.datagram;
        Self {
            extra,
            source_qp: datagram.map_or(0, |datagram| datagram.source),
            flags: flags | datagram.map_or(0, |_| Self::GRH),
            // On RoCE, mlx5 reports the IP version as the service level, and UCX relies on that.
            service_level: datagram.map_or(0, |datagram| if datagram.ipv6 { 1 } else { 2 }),
        }
    }
}

/// Replies to a command that has no room for a reply, whose request says where to put one.
pub(super) fn reply_indirectly<T: IntoBytes + Immutable>(udata: &Udata<'_>, reply: &T) -> Result {
    let to = UserPtr::from_addr(udata.request::<u64>()?.try_into()?);
    let mut writer = UserSlice::new(to, size_of::<T>()).writer();
    writer.write_slice(reply.as_bytes())
}
