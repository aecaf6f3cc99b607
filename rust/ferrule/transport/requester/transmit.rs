// SPDX-License-Identifier: GPL-2.0

//! Requests as packets.

use super::{memory, timer::Wait, window::psn, Blocked, Request, Requester};
use crate::{
    counters::Counter,
    ids::{Iova, Key, QpNumber},
    queue::{Action, Remote},
    transport::{
        buffer::{Source, Stop},
        delay,
        journal::{Cause, Effect},
        Budget, Cx,
    },
    wire::{Batch, Deth, Extra, Header, Op, Position, Reth, Route, Service},
};
use kernel::cpu::CpuId;
use rdma::verbs::{QpKind, Status};

/// A Q_Key with this bit in a request stands for the queue pair's own (IBA 10.2.5).
const CONTROLLED_QKEY: u32 = 1 << 31;

/// The operation that carries the part of a connected service's `request` from `offset` on.
#[inline]
pub(super) fn operation(request: &Request, offset: u32, last: bool) -> Option<Op> {
    let position = Position::of(offset == 0, last);
    let ending = |extra| if last { extra } else { Extra::None };
    let reth = |Remote { iova, key }| Reth {
        iova: Iova(iova.0.wrapping_add(offset.into())),
        key,
        len: request.len.saturating_sub(offset),
    };
    Some(match request.action {
        Action::Send(extra) => Op::Send {
            position,
            extra: ending(extra),
        },
        Action::Write(at, extra) => Op::Write {
            position,
            reth: (offset == 0).then(|| reth(at)),
            extra: ending(extra),
        },
        // An empty READ needs no key (IBA C9-88), and rxe answers one again only if it has none.
        Action::Read(at) if request.len == 0 => Op::Read(Reth {
            key: Key(0),
            ..reth(at)
        }),
        Action::Read(at) => Op::Read(reth(at)),
        Action::CompareSwap { at, compare, swap } => Op::CompareSwap {
            iova: at.iova,
            key: at.key,
            compare,
            swap,
        },
        Action::FetchAdd(Remote { iova, key }, add) => Op::FetchAdd { iova, key, add },
        Action::AtomicWrite(at) => Op::AtomicWrite(reth(at)),
        Action::Flush {
            at,
            placement,
            whole_region,
        } => Op::Flush {
            reth: reth(at),
            placement,
            whole_region,
        },
        _ => return None,
    })
}

/// Whether the packet that ends `request` may ask for a solicited event (IBA 9.2.3).
#[inline]
pub(super) fn solicits(request: &Request) -> bool {
    request.solicited
        && matches!(
            request.action,
            Action::Send(_) | Action::Datagram { .. } | Action::Write(_, Extra::Immediate(_))
        )
}

impl Requester {
    /// What a stop in this side's memory means for the request that is being sent.
    pub(super) fn stopped(&mut self, cx: Cx<'_>, stop: Stop) -> Blocked {
        match stop {
            Stop::Parked => Blocked,
            Stop::Failed(cause) => self.fail(cx, self.next, Status::LocalProtection, cause),
        }
    }

    /// Sends one packet with the given part of the request's data.
    #[inline]
    fn emit(
        &mut self,
        cx: Cx<'_>,
        batch: &mut Batch<'_>,
        (header, request): (&Header, &Request),
        part: (u32, u32),
    ) -> Result<(), Blocked> {
        let reliable = header.service == Service::Rc;
        // QP1's queue is short, and connecting must not wait for some process's backlog.
        let room = reliable || cx.qp.kind == QpKind::Gsi || !batch.congested();
        let Some(Ok(mut packet)) = room.then(|| batch.start(header, part.1)) else {
            return Err(self.wait(cx, Wait::Pause, delay::CONGESTION));
        };
        let source = memory(cx, &self.queue, self.next, request);
        if let Err(stop) = source.send(cx, &mut self.gate, part, &mut packet) {
            return Err(self.stopped(cx, stop));
        }
        packet.finish();
        self.emitted = !reliable;
        Ok(())
    }

    /// Sends packets of `request` until it ends or the budget or the window does.
    #[inline]
    pub(super) fn transmit(
        &mut self,
        cx: Cx<'_>,
        batch: &mut Batch<'_>,
        request: &Request,
        budget: &mut Budget,
    ) -> Result<(), Blocked> {
        let (service, mtu) = (cx.qp.service(), self.settings.mtu);
        let wants_response = request.action.wants_response();
        self.sender = Some(CpuId::current());
        while self.window.cursor() < request.end && !budget.is_spent() {
            if !self.window.is_open() {
                return Err(Blocked);
            }
            let sequence = self.window.cursor();
            let offset = (sequence.saturating_sub(request.first) << mtu.shift()) as u32;
            // One READ request stands for all the packets of its response.
            let (end, len) = match request.action {
                Action::AtomicWrite(_) => (request.end, request.len),
                _ if wants_response => (request.end, 0),
                _ => (
                    sequence + 1,
                    request.len.saturating_sub(offset).min(mtu.bytes()),
                ),
            };
            if request.action.fills_buffer() {
                self.probe_sink(cx, request, offset)?;
            }
            let last = end == request.end;
            let header = Header {
                service,
                op: operation(request, offset, last).ok_or(Blocked)?,
                dest: QpNumber(self.settings.dest_qp),
                psn: psn(sequence),
                solicited: last && solicits(request),
                ack_request: service == Service::Rc
                    && (last || budget.is_last() || self.window.wants_ack()),
            };
            let part = (if len == 0 { 0 } else { offset }, len);
            self.emit(cx, batch, (&header, request), part)?;
            if self.flush_twice && matches!(header.op, Op::Flush { .. }) {
                batch.flush_for_rxe(&header);
            }
            budget.spend(len);
            self.window.advance(end, header.ack_request);
            if service != Service::Rc {
                self.window.acknowledge(end);
            }
        }
        Ok(())
    }

    /// Faults in the place for a response before asking for it, so that it need not come twice.
    pub(super) fn probe_sink(
        &mut self,
        cx: Cx<'_>,
        request: &Request,
        offset: u32,
    ) -> Result<(), Blocked> {
        let probe = match memory(cx, &self.queue, self.next, request) {
            Source::Memory(buffer) if offset < request.len => {
                // The fault that a response met may have failed, and this gate knows.
                let gate = match self.next == self.queue.head() {
                    true => &mut self.sink,
                    false => &mut self.gate,
                };
                buffer.hold(cx, gate, offset, 1).map(drop)
            }
            _ => Ok(()),
        };
        probe.map_err(|stop| self.stopped(cx, stop))
    }

    /// Sends a datagram, by either path.
    pub(super) fn send_datagram(
        &mut self,
        cx: Cx<'_>,
        request: &Request,
        budget: &mut Budget,
    ) -> Result<(), Blocked> {
        let Action::Datagram {
            to,
            qp,
            qkey,
            extra,
        } = request.action
        else {
            return Err(Blocked);
        };
        let deth = Deth {
            qkey: match qkey & CONTROLLED_QKEY {
                0 => qkey,
                _ => self.settings.qkey,
            },
            source: cx.qp.number(),
        };
        let header = Header {
            service: Service::Ud,
            op: Op::Datagram { deth, extra },
            dest: qp,
            psn: psn(request.first),
            solicited: solicits(request),
            ack_request: false,
        };
        if request.len > cx.port().mtu().bytes() {
            self.drop_oversized(cx, request);
        } else if to.local {
            self.copy_datagram(cx, (&header, request), &to.path)?;
        } else {
            let route = Route::new(to.path, deth.source, qp);
            let mut batch = cx.port().endpoint.batch(cx.bh, &route);
            self.emit(cx, &mut batch, (&header, request), (0, request.len))?;
        }
        budget.spend(request.len);
        self.window.acknowledge(request.end);
        Ok(())
    }

    /// A datagram beyond the MTU is not sent, and yet is no error (IBA C10-93.1.1).
    #[cold]
    fn drop_oversized(&self, cx: Cx<'_>, request: &Request) {
        let mtu = cx.port().mtu().bytes();
        cx.port().counters.inc(Counter::SendErrors);
        cx.note(
            Effect::Dropped,
            Cause::TooLong(request.len.into(), mtu.into()),
        );
    }
}
