// SPDX-License-Identifier: GPL-2.0

//! The ABI of rdma-core's stock rxe provider.

mod layout;
mod send;

pub(super) use send::read_send;

use super::{RecvWqe, Reply};
use kernel::{prelude::*, uaccess::UserSlice};
use layout::{AhReply, Cqe, MapInfo, QpReply, RecvHeader, SendHeader, SrqReply, SrqResize};
use rdma::{
    base::Span,
    verbs::{Completion, Extra, Udata},
};

/// `RDMA_DRIVER_RXE`. Every command of the provider carries it.
pub(crate) const DRIVER_ID: u32 = 14;
/// The version of the ABI.
pub(crate) const VERSION: u32 = 2;

pub(super) const CQE_SIZE: usize = size_of::<Cqe>();
pub(super) const SEND_HEADER_SIZE: usize = size_of::<SendHeader>();
pub(super) const RECV_HEADER_SIZE: usize = size_of::<RecvHeader>();

pub(super) fn reply(reply: Reply, udata: &Udata<'_>) -> Result {
    match reply {
        Reply::Cq(ring) | Reply::ResizedCq(ring) => udata.reply(&MapInfo::try_from(ring)?),
        Reply::Qp { send, recv } => udata.reply(&QpReply {
            recv: recv.unwrap_or_default().try_into()?,
            send: send.try_into()?,
        }),
        // Only XRC has a use for the queue's number.
        Reply::Srq(ring) => udata.reply(&SrqReply {
            ring: ring.try_into()?,
            ..Default::default()
        }),
        // The command has no room for a reply, so the request says where to put one.
        Reply::ResizedSrq(ring) => {
            let to = UserPtr::from_addr(udata.request::<SrqResize>()?.reply_to.try_into()?);
            let mut writer = UserSlice::new(to, size_of::<MapInfo>()).writer();
            writer.write_slice(MapInfo::try_from(ring)?.as_bytes())
        }
        Reply::Ah(number) => udata.reply(&AhReply {
            number,
            reserved: 0,
        }),
    }
}

#[inline]
pub(super) fn read_recv(entry: Span<'_>) -> RecvWqe {
    let mut header = RecvHeader::default();
    entry.read(header.as_mut_bytes());
    RecvWqe {
        id: header.id,
        sges: header.lengths.sges,
    }
}

#[inline]
pub(super) fn write_completion(completion: &Completion, entry: Span<'_>) {
    let mut cqe = Cqe {
        id: completion.id,
        status: completion.status as u32,
        opcode: completion.kind as u32,
        len: completion.len,
        qp: completion.qp_number,
        port: 1,
        ..Default::default()
    };
    (cqe.extra, cqe.flags) = match completion.extra {
        Extra::None => (0, 0),
        Extra::Immediate(data) => (data.to_be(), Cqe::WITH_IMM),
        Extra::Invalidated(key) => (key, Cqe::WITH_INV),
    };
    if let Some(datagram) = completion.datagram {
        cqe.flags |= Cqe::GRH;
        cqe.source_qp = datagram.source;
        // On RoCE, mlx5 reports the IP version as the service level, and UCX relies on that.
        cqe.service_level = if datagram.ipv6 { 1 } else { 2 };
    }
    entry.write(cqe.as_bytes());
}
