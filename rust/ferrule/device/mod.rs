// SPDX-License-Identifier: GPL-2.0

//! The adapter as the RDMA core sees it: links, what they report, and their verbs.

mod debugfs;
mod link;
mod memory_verbs;
mod quota;
mod verbs;

pub(crate) use link::Driver;

use crate::{
    counters::{Counter, NAMES},
    ids::PdId,
    limits::*,
    memory::Memory,
    queue::abi,
    settings::Settings,
    transport::Port,
};
use kernel::{
    page::PAGE_MASK,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, AtomicFlag, Relaxed},
        Arc, SetOnce,
    },
};
use quota::{Permit, Quotas};
use rdma::{
    base::work::WorkQueue,
    soft::net::NetDevice,
    verbs::{
        CounterName, DeviceAttributes, Feature, Identity, OdpCaps, OdpOp, PortAttributes, Provider,
        Traffic,
    },
};

/// No vendor owns a software device; rxe uses this value too.
const VENDOR_ID: u32 = 0xff_ffff;
/// How programs, and the preload library, tell Ferrule from rxe.
const PART_ID: u32 = 0xfe44;

/// One link.
pub(crate) struct Adapter {
    pub(crate) memory: Arc<Memory>,
    port: Arc<Port>,
    settings: Arc<Settings>,
    netdev: ARef<NetDevice>,
    /// Whether the interface was up and had a carrier after its last event.
    active: AtomicFlag,
    quotas: Quotas,
    last_pd: Atomic<u64>,
    files: SetOnce<debugfs::Files>,
}

/// A protection domain.
pub(crate) struct Domain {
    pub(crate) id: PdId,
    _permit: Permit,
}

#[vtable]
impl Provider for Adapter {
    type Pd = Domain;

    const COUNTERS: &'static [CounterName] = &CounterName::list::<{ NAMES.len() }>(NAMES);

    fn netdev(&self) -> &NetDevice {
        &self.netdev
    }

    fn upcall_queue(&self) -> Arc<WorkQueue> {
        self.port.workers.anywhere.clone()
    }

    fn identity(&self) -> Identity {
        let [a, b, c, d, e, f] = self.netdev.mac();
        Identity {
            driver_id: abi::DRIVER_ID,
            abi_version: abi::VERSION,
            description: c"Ferrule",
            // The modified EUI-64 of the interface.
            guid: [a ^ 2, b, c, 0xff, 0xfe, d, e, f],
            vectors: kernel::cpu::nr_cpu_ids().try_into().unwrap_or(u16::MAX),
            gids: MAX_GIDS,
        }
    }

    fn attributes(&self) -> DeviceAttributes {
        let ud = OdpOp::Send | OdpOp::Recv | OdpOp::SrqRecv;
        let uc = ud | OdpOp::Write;
        let rc = uc | OdpOp::Read | OdpOp::Atomic | OdpOp::Flush | OdpOp::AtomicWrite;
        DeviceAttributes {
            vendor_id: VENDOR_ID,
            vendor_part_id: PART_ID,
            page_size_cap: PAGE_MASK as u64,
            max_qp: MAX_QP,
            max_qp_wr: MAX_WR,
            max_sge: MAX_SGE,
            max_cq: MAX_CQ,
            max_cqe: MAX_CQE,
            max_mr: MAX_MR,
            max_mw: MAX_MW,
            max_pd: MAX_PD,
            max_ah: MAX_AH,
            max_srq: MAX_SRQ,
            max_qp_rd_atom: MAX_RD_ATOMIC.into(),
            max_mcast_grp: MAX_MCAST_GROUPS,
            max_mcast_qp_attach: MAX_MCAST_MEMBERS,
            max_fast_reg_page_list_len: MAX_FAST_REG_PAGES,
            // 134 ms: software may be that slow to answer.
            local_ca_ack_delay: 15,
            features: Feature::RnrNak
                | Feature::SrqResize
                | Feature::BadQkeyCounter
                | Feature::MemoryExtensions
                | Feature::Windows
                | Feature::WindowsType2B
                | Feature::FlushGlobal
                | Feature::AtomicWrite,
            sg_gaps: true,
            odp: Some(OdpCaps { rc, uc, ud }),
        }
    }

    fn port(&self) -> PortAttributes {
        PortAttributes {
            mtu: self.port.mtu(),
            max_message: MAX_MESSAGE,
            qkey_violations: self.port.qkey_violations(),
        }
    }

    fn counter(&self, index: usize) -> u64 {
        self.port.counters.read(index)
    }

    fn traffic(&self) -> Traffic {
        let read = |counter: Counter| self.counter(counter as usize);
        Traffic {
            sent_bytes: read(Counter::SentBytes),
            received_bytes: read(Counter::ReceivedBytes),
            sent_packets: read(Counter::SentPackets),
            received_packets: read(Counter::ReceivedPackets),
            receive_errors: read(Counter::IcrcErrors).wrapping_add(read(Counter::MalformedPackets)),
            send_discards: read(Counter::SendErrors),
            link_downed: read(Counter::LinkDowned),
        }
    }

    fn create_pd(&self, for_process: bool) -> Result<Domain> {
        Ok(Domain {
            _permit: self.quotas.pds.take(for_process)?,
            id: PdId(self.last_pd.fetch_add(1, Relaxed).wrapping_add(1)),
        })
    }
}
