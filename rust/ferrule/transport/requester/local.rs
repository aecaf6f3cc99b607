// SPDX-License-Identifier: GPL-2.0

//! The single-copy path between two queue pairs of one device.
//!
//! The requester calls its peer's [`Executor`] where a packet would have, and gets the verdict in
//! place of an answer. The checks, the order, the retry counts and the completions are those of the
//! wire. A message ends before the next one starts, so the request being sent is the oldest.
//!
//! [`Executor`]: crate::transport::responder::Executor

use super::{
    memory,
    timer::{Timer, Wait},
    transmit::{operation, solicits},
    window::psn,
    Blocked, Request, Requester,
};
use crate::{
    counters::Counter,
    transport::{
        buffer::{End, Source},
        delay,
        responder::{Executor, Halt, Piece},
        Budget, Cx,
    },
    wire::{Header, Op, Origin, Path},
};
use rdma::verbs::QpKind;

impl Requester {
    /// Copies as much of `request` as the budget allows.
    #[inline]
    pub(super) fn copy_message(
        &mut self,
        cx: Cx<'_>,
        request: &Request,
        budget: &mut Budget,
    ) -> Result<(), Blocked> {
        let (port, reliable) = (cx.port(), cx.qp.kind == QpKind::Rc);
        let peer = port.qps.get(cx.bh, self.settings.dest_qp);
        let peer = peer.filter(|peer| peer.kind == cx.qp.kind);
        let (Some(peer), Some(route)) = (peer, &self.route) else {
            return self.unheard(cx, request, budget);
        };
        let there = Cx {
            bh: cx.bh,
            qp: peer,
        };
        let mut responder = peer.responder.lock(cx.bh);
        let Some(executor) =
            responder.local(there, cx.qp.number(), route.path(), psn(request.first))
        else {
            drop(responder);
            return self.unheard(cx, request, budget);
        };

        let before = self.copied;
        let result = self.exchange((cx, there), executor, request, budget.0);
        let moved = self.copied.saturating_sub(before);
        budget.spend(moved);
        port.counters.add(Counter::LocalBytes, moved.into());
        if moved != 0 {
            self.window.progressed();
            self.timer = Timer::Off;
        }
        match result {
            Ok(false) => return Ok(()),
            Ok(true) => {
                executor.skip_to(psn(request.end));
                port.counters.inc(Counter::LocalMessages);
            }
            Err(Halt::Sender(stop)) => return Err(self.stopped(cx, stop)),
            Err(Halt::Parked) if matches!(self.timer, Timer::On(Wait::PeerFault, _)) => {
                return Err(Blocked)
            }
            Err(Halt::Parked) => return Err(self.wait(cx, Wait::PeerFault, delay::PATIENCE)),
            Err(Halt::NotReady) if reliable => {
                port.counters.inc(Counter::SentRnr);
                return Err(self.not_ready(cx, Wait::Pause, executor.rnr_code()));
            }
            Err(Halt::NotReady) => executor.drop_message(there),
            Err(Halt::Reject(reject)) => {
                executor.reject(there, &reject);
                if reliable {
                    return Err(self.rejected(cx, reject.nak));
                }
            }
        }
        self.end_message(request.end);
        Ok(())
    }

    /// Has the peer carry out the next `max` bytes of `request`, and says whether that ended it.
    #[inline]
    fn exchange(
        &mut self,
        (cx, there): (Cx<'_>, Cx<'_>),
        executor: &mut Executor,
        request: &Request,
        max: u32,
    ) -> Result<bool, Halt> {
        let (offset, source) = (self.copied, memory(cx, &self.queue, self.next, request));
        let len = request.len.saturating_sub(offset).min(max);
        let last = offset + len == request.len;
        let Some(op) = operation(request, offset, last) else {
            return Ok(true);
        };
        let mut done = 0;
        let result = match (op, source) {
            (Op::Send { .. } | Op::Write { .. }, _) => {
                let piece = Piece {
                    op,
                    solicited: solicits(request),
                    source,
                    part: (offset, len),
                    whole: Some(request.len),
                };
                (executor.check_mtu(self.settings.mtu, request.len))
                    .and_then(|()| executor.place(there, (cx, &mut self.gate), &piece, &mut done))
            }
            (Op::Read(reth), Source::Memory(target)) => {
                executor.check_mtu(self.settings.mtu, request.len)?;
                let region = executor.admit_read(reth)?;
                let from = Source::Memory(Executor::readable(there, &region));
                (from.copy(cx, &mut self.gate, (0, len), (&target, offset), &mut done)).map_err(
                    |end| match end {
                        End::Source(stop) => Halt::at_region(stop),
                        End::Target(stop) => Halt::Sender(stop),
                    },
                )
            }
            (_, Source::Memory(target)) if request.action.fills_buffer() => {
                // The result is kept across a fault here, so that the operation runs once.
                let original = match self.fetched {
                    Some(original) => original,
                    None => executor.operate(there, (cx, &mut self.gate), &op, &[])?,
                };
                self.fetched = Some(original);
                let stored = target.write(cx, &mut self.gate, 0, &original.to_ne_bytes());
                stored.map_err(Halt::Sender)?;
                self.copied = request.len;
                return Ok(true);
            }
            _ => {
                let data = match source {
                    Source::Bytes(bytes) => bytes,
                    Source::Memory(_) => &[],
                };
                executor.operate(there, (cx, &mut self.gate), &op, data)?;
                self.copied = data.len() as u32;
                return Ok(true);
            }
        };
        self.copied = offset + done;
        result?;
        if last && matches!(op, Op::Read(_)) {
            executor.count_message();
        }
        Ok(last)
    }

    #[inline]
    fn end_message(&mut self, end: u64) {
        (self.copied, self.fetched, self.timer) = (0, None, Timer::Off);
        self.window.acknowledge(end);
    }

    /// The peer is not there to take the request, so it is as if the packets were lost.
    #[cold]
    fn unheard(
        &mut self,
        cx: Cx<'_>,
        request: &Request,
        budget: &mut Budget,
    ) -> Result<(), Blocked> {
        cx.port().counters.inc(Counter::DroppedPackets);
        self.gate.clear();
        if cx.qp.kind == QpKind::Rc {
            return Err(self.wait(cx, Wait::Silence, self.ack_timeout()));
        }
        budget.spend(0);
        self.end_message(request.end);
        Ok(())
    }

    /// The peer's fault has lasted for as long as a responder keeps packets.
    pub(super) fn peer_fault_overdue(&mut self, cx: Cx<'_>) {
        let end = self.queue.front().map(|request| request.end);
        let Some(end) = end.filter(|_| self.gate.is_waiting()) else {
            return;
        };
        if cx.qp.kind == QpKind::Rc {
            cx.port().counters.inc(Counter::SentRnr);
            let code = delay::fault_rnr_code(self.window.rnr_retries());
            self.not_ready(cx, Wait::PeerFault, code);
        } else {
            cx.port().counters.inc(Counter::DroppedPackets);
            self.gate.clear();
            self.end_message(end);
        }
    }

    /// Copies a datagram to its receiver. A fault there never holds the sender back.
    pub(super) fn copy_datagram(
        &mut self,
        cx: Cx<'_>,
        (header, request): (&Header, &Request),
        path: &Path,
    ) -> Result<(), Blocked> {
        let port = cx.port();
        let peer = port.qps.get(cx.bh, header.dest.0);
        let Some(qp) = peer.filter(|peer| peer.kind.is_datagram()) else {
            port.counters.inc(Counter::DroppedPackets);
            return Ok(());
        };
        let there = Cx { bh: cx.bh, qp };
        let origin = Origin::of(path, header, request.len);
        let data = (memory(cx, &self.queue, self.next, request), request.len);
        let mut responder = qp.responder.lock(cx.bh);
        let result = responder.local_datagram(there, (header, &origin), data, (cx, &mut self.gate));
        drop(responder);
        result.map_err(|stop| self.stopped(cx, stop))?;
        port.counters.inc(Counter::LocalMessages);
        port.counters.add(Counter::LocalBytes, request.len.into());
        Ok(())
    }
}
