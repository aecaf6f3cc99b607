// SPDX-License-Identifier: GPL-2.0

//! The ABI of rdma-core's stock rxe provider.

mod layout;
mod send;

pub(super) use send::read_send;

use super::{
    common::{reply_indirectly, Extras},
    RecvWqe, Reply,
};
use kernel::prelude::*;
use layout::{AhReply, Cqe, Lengths, MapInfo, QpReply, RecvHeader, SrqReply};
use rdma::{
    base::Span,
    verbs::{Completion, Udata},
};

/// `RDMA_DRIVER_RXE`. Every command of the provider carries it.
pub(super) const DRIVER_ID: u32 = 14;
/// The version of the ABI.
pub(super) const VERSION: u32 = 2;
pub(super) const MAX_CQE: u32 = (1 << 20) - 1;

pub(super) const CQE_SIZE: usize = size_of::<Cqe>();
pub(super) const SEND_HEADER_SIZE: usize = layout::SEND_LENGTHS + size_of::<Lengths>();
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
        Reply::ResizedSrq(ring) => reply_indirectly(udata, &MapInfo::try_from(ring)?),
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
    let extras = Extras::of(completion);
    let cqe = Cqe {
        id: completion.id,
        status: completion.status as u32,
        opcode: completion.kind as u32,
        len: completion.len,
        extra: extras.extra,
        qp: completion.qp_number,
        source_qp: extras.source_qp,
        flags: extras.flags.into(),
        service_level: extras.service_level,
        port: 1,
        ..Default::default()
    };
    entry.write(cqe.as_bytes());
}
