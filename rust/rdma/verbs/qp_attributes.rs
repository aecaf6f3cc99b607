// SPDX-License-Identifier: GPL-2.0

//! The attributes of a queue pair, and changes to them.

use super::{device::PORT, Access, Address, Mtu};
use crate::mem::unsupported;
use bindings::*;
use kernel::prelude::*;

/// The transport service of a queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum QpKind {
    /// Reliable connection.
    Rc = IB_QPT_RC,
    /// Unreliable connection.
    Uc = IB_QPT_UC,
    /// Unreliable datagram.
    Ud = IB_QPT_UD,
    /// QP1, the datagram queue pair of the management layer.
    Gsi = IB_QPT_GSI,
}

impl QpKind {
    pub(super) fn from_raw(raw: ib_qp_type) -> Result<Self> {
        let all = [Self::Rc, Self::Uc, Self::Ud, Self::Gsi];
        let known = all.into_iter().find(|kind| *kind as u32 == raw);
        known.ok_or(unsupported())
    }

    /// Whether each send names its own destination.
    #[inline]
    pub fn is_datagram(self) -> bool {
        matches!(self, Self::Ud | Self::Gsi)
    }
}

/// The state of a queue pair (IBA 10.3.1).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum QpState {
    /// Nothing may be posted.
    Reset = IB_QPS_RESET,
    /// Receives may be posted.
    Init = IB_QPS_INIT,
    /// Ready to receive.
    Rtr = IB_QPS_RTR,
    /// Ready to send.
    Rts = IB_QPS_RTS,
    /// The send queue finishes what it started and starts nothing more.
    Sqd = IB_QPS_SQD,
    /// The send queue of an unreliable service has failed; receiving goes on.
    Sqe = IB_QPS_SQE,
    /// Every request is flushed.
    Error = IB_QPS_ERR,
}

impl QpState {
    /// The state whose number is `raw`.
    #[inline]
    pub fn from_raw(raw: u32) -> Option<Self> {
        Some(match raw {
            IB_QPS_RESET => Self::Reset,
            IB_QPS_INIT => Self::Init,
            IB_QPS_RTR => Self::Rtr,
            IB_QPS_RTS => Self::Rts,
            IB_QPS_SQD => Self::Sqd,
            IB_QPS_SQE => Self::Sqe,
            IB_QPS_ERR => Self::Error,
            _ => return None,
        })
    }
}

/// The sizes of a queue pair's queues, as in `struct ib_qp_cap`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct QpCapacity {
    pub send_wr: u32,
    pub recv_wr: u32,
    pub send_sge: u32,
    pub recv_sge: u32,
    pub inline: u32,
}

impl QpCapacity {
    pub(super) fn from_raw(cap: &ib_qp_cap) -> Self {
        Self {
            send_wr: cap.max_send_wr,
            recv_wr: cap.max_recv_wr,
            send_sge: cap.max_send_sge,
            recv_sge: cap.max_recv_sge,
            inline: cap.max_inline_data,
        }
    }

    pub(super) fn store(&self, cap: &mut ib_qp_cap) {
        cap.max_send_wr = self.send_wr;
        cap.max_recv_wr = self.recv_wr;
        cap.max_send_sge = self.send_sge;
        cap.max_recv_sge = self.recv_sge;
        cap.max_inline_data = self.inline;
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
        }
    }
}

/// What `query_qp` reports.
pub struct QpStatus {
    /// The state.
    pub state: QpState,
    /// Whether the send queue is still draining, in [`QpState::Sqd`].
    pub draining: bool,
    /// The settings, with the next sequence number in each direction.
    pub settings: QpSettings,
    /// The sizes.
    pub capacity: QpCapacity,
    /// Whether every send completes visibly.
    pub signal_all: bool,
}

impl QpStatus {
    pub(super) fn to_raw(&self) -> ib_qp_attr {
        let settings = &self.settings;
        let mut attr = ib_qp_attr {
            qp_state: self.state as u32,
            cur_qp_state: self.state as u32,
            path_mtu: settings.mtu.to_raw(),
            qkey: settings.qkey,
            rq_psn: settings.rq_psn,
            sq_psn: settings.sq_psn,
            dest_qp_num: settings.dest_qp,
            qp_access_flags: settings.access.bits() as c_int,
            ah_attr: settings.address.map(Address::to_raw).unwrap_or_default(),
            sq_draining: self.draining.into(),
            max_rd_atomic: settings.max_rd_atomic,
            max_dest_rd_atomic: settings.max_dest_rd_atomic,
            min_rnr_timer: settings.min_rnr_timer,
            port_num: PORT,
            timeout: settings.timeout,
            retry_cnt: settings.retry_cnt,
            rnr_retry: settings.rnr_retry,
            ..Default::default()
        };
        self.capacity.store(&mut attr.cap);
        attr
    }
}

/// The arguments of one `modify_qp`. No method sleeps.
pub struct QpChange<'a> {
    attr: &'a ib_qp_attr,
    mask: u32,
    address: Option<Address>,
}

impl<'a> QpChange<'a> {
    /// # Safety
    ///
    /// The core passed the arguments to `modify_qp` of a RoCE device.
    pub(super) unsafe fn new(attr: &'a ib_qp_attr, mask: u32) -> Result<Self> {
        // The standard attributes are those up to the destination QP. There is one path only.
        if mask >= IB_QP_DEST_QPN << 1 || mask & IB_QP_ALT_PATH != 0 {
            return Err(unsupported());
        }
        let address = match mask & IB_QP_AV {
            0 => None,
            // SAFETY: The core has checked the vector and holds its source GID.
            _ => Some(unsafe { Address::from_raw(&attr.ah_attr) }?),
        };
        Ok(Self {
            attr,
            mask,
            address,
        })
    }

    fn has(&self, field: u32) -> bool {
        self.mask & field != 0
    }

    /// Whether the consumer asks for an event when the send queue has drained.
    pub fn notify_drained(&self) -> bool {
        self.has(IB_QP_EN_SQD_ASYNC_NOTIFY) && self.attr.en_sqd_async_notify != 0
    }

    /// The state and settings that result, or `EINVAL` if the specification forbids the change.
    pub fn apply(
        &self,
        kind: QpKind,
        from: QpState,
        mut settings: QpSettings,
    ) -> Result<(QpState, QpSettings)> {
        let attr = self.attr;
        let to = match self.has(IB_QP_STATE) {
            true => QpState::from_raw(attr.qp_state).ok_or(EINVAL)?,
            false => from,
        };
        // SAFETY: The states and the kind are valid indices of the core's table.
        if !unsafe { ib_modify_qp_is_ok(from as u32, to as u32, kind as u32, self.mask) }
            || self.has(IB_QP_CUR_STATE) && attr.cur_qp_state != from as u32
            || self.has(IB_QP_PORT) && attr.port_num != PORT
            || self.has(IB_QP_PKEY_INDEX) && attr.pkey_index != 0
        {
            return Err(EINVAL);
        }
        macro_rules! take {
            ($($flag:ident: $from:ident => $to:ident, $max:expr;)+) => {$(
                if self.has($flag) {
                    let value = Some(attr.$from).filter(|value| (0..=$max).contains(value));
                    settings.$to = value.ok_or(EINVAL)?;
                }
            )+};
        }
        take! {
            IB_QP_QKEY: qkey => qkey, u32::MAX;
            IB_QP_DEST_QPN: dest_qp_num => dest_qp, 0xff_ffff;
            IB_QP_RQ_PSN: rq_psn => rq_psn, 0xff_ffff;
            IB_QP_SQ_PSN: sq_psn => sq_psn, 0xff_ffff;
            IB_QP_TIMEOUT: timeout => timeout, 31;
            IB_QP_RETRY_CNT: retry_cnt => retry_cnt, 7;
            IB_QP_RNR_RETRY: rnr_retry => rnr_retry, 7;
            IB_QP_MIN_RNR_TIMER: min_rnr_timer => min_rnr_timer, 31;
            IB_QP_MAX_QP_RD_ATOMIC: max_rd_atomic => max_rd_atomic, u8::MAX;
            IB_QP_MAX_DEST_RD_ATOMIC: max_dest_rd_atomic => max_dest_rd_atomic, u8::MAX;
        }
        if self.has(IB_QP_ACCESS_FLAGS) {
            settings.access = Access::from_bits(attr.qp_access_flags as u32);
        }
        if self.has(IB_QP_PATH_MTU) {
            settings.mtu = Mtu::from_raw(attr.path_mtu)?;
        }
        settings.address = self.address.or(settings.address);
        Ok((to, settings))
    }
}
