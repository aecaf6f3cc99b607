// SPDX-License-Identifier: GPL-2.0

//! Send requests to and from their form in the ring.

use super::{
    abi::{self, SendWqe},
    request::total_len,
    Action, BadWqe, Data, Destination, Remote, Request,
};
use crate::{
    ids::{Iova, Key, QpNumber},
    limits::MAX_MESSAGE,
    memory::{Bind, FastReg},
    wire::{Extra, Path},
};
use core::net::{IpAddr, Ipv6Addr};
use kernel::prelude::*;
use rdma::{
    base::Span,
    verbs::{opcode::*, Access, Address, Operands, QpKind, SendFlag, SendFlags, SendRequest, Sge},
};
use zerocopy::{FromZeros, Immutable};

const HEADER: usize = size_of::<SendWqe>();

/// What one queue pair's requests may be.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub(crate) kind: QpKind,
    /// Whether the ring is the kernel's own, so that it may hold what the ABI has no words for.
    pub(crate) kernel: bool,
    pub(crate) signal_all: bool,
    pub(crate) max_sges: u32,
    pub(crate) max_inline: u32,
    pub(crate) max_sge_len: u32,
}

impl SendWqe {
    #[inline]
    fn get<T: FromBytes>(&self) -> T {
        T::read_from_prefix(&self.operands).map_or_else(|_| T::new_zeroed(), |(value, _)| value)
    }

    fn set<T: IntoBytes + Immutable>(&mut self, value: T) -> Result {
        value.write_to_prefix(&mut self.operands).or(Err(EINVAL))
    }

    #[inline]
    fn remote(&self) -> Remote {
        let abi::Rdma { addr, key, .. } = self.get();
        remote(addr, key)
    }

    #[inline]
    fn extra(&self) -> Extra {
        match self.opcode {
            SEND_WITH_IMM | WRITE_WITH_IMM => Extra::Immediate(u32::from_be(self.extra)),
            SEND_WITH_INV => Extra::Invalidate(Key(self.extra)),
            _ => Extra::None,
        }
    }
}

fn remote(addr: u64, key: u32) -> Remote {
    let (iova, key) = (Iova(addr), Key(key));
    Remote { iova, key }
}

fn octets(ip: IpAddr) -> [u8; 16] {
    match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
        IpAddr::V6(ip) => ip.octets(),
    }
}

impl abi::KernelUd {
    fn new(to: Destination, qp: u32, qkey: u32) -> Self {
        Self {
            ud: abi::Ud {
                qp,
                qkey,
                ..Default::default()
            },
            source: octets(to.path.source),
            dest: octets(to.path.dest),
            ifindex: to.path.ifindex,
            flow_label: to.path.flow_label,
            hop_limit: to.path.hop_limit,
            traffic_class: to.path.traffic_class,
            local: to.local.into(),
            pad: 0,
        }
    }

    fn destination(&self) -> Destination {
        let path = Path {
            source: Ipv6Addr::from(self.source).to_canonical(),
            dest: Ipv6Addr::from(self.dest).to_canonical(),
            ifindex: self.ifindex,
            hop_limit: self.hop_limit,
            traffic_class: self.traffic_class,
            flow_label: self.flow_label,
        };
        let local = self.local != 0;
        Destination { path, local }
    }
}

impl Rules {
    /// Copies the request out of `entry`, its SGEs or inline data into `room`, and checks the copy.
    ///
    /// `handle` looks up an address handle by its number.
    #[inline]
    pub(super) fn decode(
        &self,
        entry: Span<'_>,
        room: &mut [Sge],
        handle: impl FnOnce(u32) -> Option<Destination>,
    ) -> Request {
        let mut wqe = SendWqe::new_zeroed();
        entry.read(wqe.as_mut_bytes());
        let flags = SendFlags::from_bits(wqe.flags);
        let checked = self.action(&wqe, handle).and_then(|action| {
            let (len, data) = self.data(&wqe, &action, entry.skip(HEADER), room)?;
            Ok((action, len, data))
        });
        let (action, len, data) =
            checked.unwrap_or_else(|bad| (Action::Invalid(bad), 0, Data::Sges(0)));
        Request {
            id: wqe.id,
            action,
            len,
            data,
            signaled: self.signal_all || flags.contains(SendFlag::Signaled),
            solicited: flags.contains(SendFlag::Solicited),
            fence: flags.contains(SendFlag::Fence),
        }
    }

    #[inline]
    fn action(
        &self,
        wqe: &SendWqe,
        handle: impl FnOnce(u32) -> Option<Destination>,
    ) -> Result<Action, BadWqe> {
        let (rc, connected) = (self.kind == QpKind::Rc, !self.kind.is_datagram());
        Ok(match wqe.opcode {
            SEND | SEND_WITH_IMM if !connected => {
                let abi::Ud { qp, qkey, .. } = wqe.get();
                let to = match self.kernel {
                    true => Some(wqe.get::<abi::KernelUd>().destination()),
                    false => handle(wqe.get::<abi::Ud>().handle),
                };
                Action::Datagram {
                    to: to.ok_or(BadWqe::ForeignAh)?,
                    qp: QpNumber(qp & QpNumber::MULTICAST.0),
                    qkey,
                    extra: wqe.extra(),
                }
            }
            SEND | SEND_WITH_IMM => Action::Send(wqe.extra()),
            SEND_WITH_INV if rc => Action::Send(wqe.extra()),
            WRITE | WRITE_WITH_IMM if connected => Action::Write(wqe.remote(), wqe.extra()),
            READ if rc => Action::Read(wqe.remote()),
            ATOMIC_WRITE if rc => Action::AtomicWrite(wqe.remote()),
            COMPARE_SWAP | FETCH_ADD if rc => {
                let atomic: abi::Atomic = wqe.get();
                let (at, compare) = (remote(atomic.addr, atomic.key), atomic.compare_add);
                match (wqe.opcode, atomic.swap) {
                    (FETCH_ADD, _) => Action::FetchAdd(at, compare),
                    (_, swap) => Action::CompareSwap { at, compare, swap },
                }
            }
            FLUSH if rc => {
                let flush: abi::Flush = wqe.get();
                if flush.placement > 3 || flush.level > 1 {
                    return Err(BadWqe::FlushType);
                }
                Action::Flush {
                    at: remote(flush.addr, flush.key),
                    placement: flush.placement,
                    whole_region: flush.level == 1,
                }
            }
            LOCAL_INV if connected => Action::Invalidate(Key(wqe.extra)),
            BIND if connected && !self.kernel => {
                let bind: abi::Bind = wqe.get();
                Action::Bind(Bind {
                    window: Key(bind.window),
                    new_key: Key(bind.key),
                    region: Key(bind.region),
                    iova: Iova(bind.addr),
                    length: bind.length,
                    access: Access::from_bits(bind.access),
                })
            }
            REG_MR if connected && self.kernel => {
                let register: abi::Register = wqe.get();
                Action::Register(FastReg {
                    key: Key(register.key),
                    access: Access::from_bits(register.access),
                    iova: Iova(register.iova),
                    length: register.length,
                    page_size: register.page_size,
                })
            }
            _ => return Err(BadWqe::Opcode),
        })
    }

    /// Copies the SGEs or inline data, and returns the message's length and the SGE count.
    #[inline]
    fn data(
        &self,
        wqe: &SendWqe,
        action: &Action,
        from: Span<'_>,
        room: &mut [Sge],
    ) -> Result<(u32, Data), BadWqe> {
        let abi::Lengths { bytes, sges, .. } = wqe.lengths;
        // The provider's extended interface sets no flag for inline data.
        let flagged = SendFlags::from_bits(wqe.flags).contains(SendFlag::Inline);
        let inline = match action {
            Action::Bind(_) | Action::Register(_) | Action::Invalidate(_) => {
                return Ok((0, Data::Inline))
            }
            Action::Flush { .. } => return Ok((bytes, Data::Sges(0))),
            Action::AtomicWrite(_) => Some(8),
            _ if !flagged && (sges != 0 || bytes == 0) => None,
            _ if action.fills_buffer() => return Err(BadWqe::InlineResponse),
            _ if bytes > self.max_inline => return Err(BadWqe::TooMuchInline),
            _ => Some(bytes),
        };
        if let Some(len) = inline {
            from.take(len as usize).read(room.as_mut_bytes());
            return Ok((len, Data::Inline));
        }

        let list = room.get_mut(..sges as usize);
        let list = list.filter(|_| sges <= self.max_sges);
        let list = list.ok_or(BadWqe::TooManySges)?;
        from.read(list.as_mut_bytes());
        let len = match (action, total_len(list, self.max_sge_len)?) {
            (Action::CompareSwap { .. } | Action::FetchAdd(..), ..8) => {
                return Err(BadWqe::AtomicTooShort)
            }
            (Action::CompareSwap { .. } | Action::FetchAdd(..), _) => 8,
            (_, len) if len <= MAX_MESSAGE.into() => len as u32,
            _ => return Err(BadWqe::MessageTooLong),
        };
        Ok((len, Data::Sges(sges as u8)))
    }

    /// Makes the header for a kernel user's request. `route` says where an address leads.
    pub(super) fn encode(
        &self,
        request: &SendRequest<'_>,
        route: impl FnOnce(&Address) -> Destination,
    ) -> Result<SendWqe> {
        let mut wqe = SendWqe::new_zeroed();
        (wqe.id, wqe.opcode, wqe.extra) = (request.id, request.opcode, request.extra);
        wqe.flags = request.flags().into();
        wqe.lengths.sges = request.sges().len().try_into()?;
        let lengths = request.sges().iter().map(|sge| sge.len);
        wqe.lengths.bytes = lengths.fold(0, u32::saturating_add);
        let fits = match request.flags().contains(SendFlag::Inline) {
            true => wqe.lengths.bytes <= self.max_inline,
            false => wqe.lengths.sges <= self.max_sges,
        };
        // The kernel's verbs have no structure for the operands of these two.
        if !fits || matches!(request.opcode, FLUSH | ATOMIC_WRITE) {
            return Err(EINVAL);
        }
        let reserved = 0;
        match request.operands {
            Operands::None => Ok(()),
            Operands::Rdma { addr, key } => wqe.set(abi::Rdma {
                addr,
                key,
                reserved,
            }),
            Operands::Atomic {
                addr,
                key,
                compare_add,
                swap,
            } => wqe.set(abi::Atomic {
                addr,
                compare_add,
                swap,
                key,
                reserved,
            }),
            Operands::Datagram { address, qp, qkey } => {
                wqe.set(abi::KernelUd::new(route(address), qp, qkey))
            }
            Operands::Register {
                key,
                access,
                iova,
                length,
                page_size,
            } => wqe.set(abi::Register {
                iova,
                length,
                key,
                access: access.bits(),
                page_size,
                pad: reserved,
            }),
        }?;
        Ok(wqe)
    }
}
