// SPDX-License-Identifier: GPL-2.0

//! The packets that a reliable responder sends (IBA 9.7.5).

use super::{Executor, Halt, Responder};
use crate::{
    counters::Counter,
    ids::QpNumber,
    limits::MAX_RD_ATOMIC,
    transport::{buffer::Source, Budget, Cx},
    wire::{Aeth, Header, Op, Position, Psn, Service, Syndrome},
};
use kernel::prelude::*;
use rdma::verbs::{Mtu, QpKind, Sge};

/// The response to a READ, as far as it has come.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    psn: Psn,
    region: Sge,
    sent: u32,
    duplicate: bool,
}

impl Stream {
    pub(super) fn new(psn: Psn, region: Sge, duplicate: bool) -> Self {
        Self {
            psn,
            region,
            sent: 0,
            duplicate,
        }
    }

    /// The PSN of its next packet.
    pub(super) fn psn(&self) -> Psn {
        self.psn
    }

    pub(super) fn packets(&self, mtu: Mtu) -> u32 {
        self.region.len.div_ceil(mtu.bytes()).max(1)
    }
}

/// The results of the latest atomics, as many as can be in flight, to answer duplicates with.
pub(super) struct History {
    results: KVec<(Psn, u64)>,
    /// Where the next goes.
    next: usize,
}

impl History {
    const LEN: usize = MAX_RD_ATOMIC as usize;

    pub(super) fn new(kind: QpKind) -> Result<Self> {
        let len = if kind == QpKind::Rc { Self::LEN } else { 0 };
        let results = KVec::with_capacity(len, GFP_KERNEL_ACCOUNT)?;
        Ok(Self { results, next: 0 })
    }

    pub(super) fn clear(&mut self) {
        self.results.clear();
        self.next = 0;
    }

    pub(super) fn add(&mut self, psn: Psn, original: u64) {
        match self.results.get_mut(self.next) {
            Some(oldest) => *oldest = (psn, original),
            None => _ = self.results.push_within_capacity((psn, original)),
        }
        self.next = (self.next + 1) % Self::LEN;
    }

    /// The newest result for `psn`: an older one is from before the PSNs wrapped.
    pub(super) fn find(&self, psn: Psn) -> Option<u64> {
        let (newer, older) = self.results.split_at_checked(self.next)?;
        let found = Iterator::chain(older.iter(), newer).rfind(|(at, _)| *at == psn);
        found.map(|(_, original)| *original)
    }
}

impl Responder {
    #[inline]
    fn header(&self, psn: Psn, op: Op) -> Header {
        Header {
            service: Service::Rc,
            op,
            dest: QpNumber(self.executor.settings.dest_qp),
            psn,
            solicited: false,
            ack_request: false,
        }
    }

    #[inline]
    fn aeth(&self, syndrome: Syndrome) -> Aeth {
        let msn = self.executor.msn;
        Aeth { syndrome, msn }
    }

    /// Sends a packet with no payload. If there is no memory for it, the requester asks again.
    fn reply(&self, cx: Cx<'_>, psn: Psn, op: Op) {
        if let Some(route) = &self.route {
            let mut batch = cx.port().endpoint.batch(cx.bh, route);
            match batch.start(&self.header(psn, op), 0) {
                Ok(packet) => packet.finish(),
                Err(_) => cx.port().counters.inc(Counter::SendErrors),
            };
        }
    }

    #[inline]
    pub(super) fn ack(&self, cx: Cx<'_>, psn: Psn) {
        self.reply(cx, psn, Op::Ack(self.aeth(Syndrome::Ack)));
    }

    /// Sends a NAK, after which packets out of sequence get none.
    pub(super) fn nak(&mut self, cx: Cx<'_>, psn: Psn, syndrome: Syndrome) {
        if matches!(syndrome, Syndrome::Rnr(_)) {
            cx.port().counters.inc(Counter::SentRnr);
        }
        self.nak_sent = true;
        self.reply(cx, psn, Op::Ack(self.aeth(syndrome)));
    }

    /// Answers an atomic or a FLUSH.
    pub(super) fn answer_operation(&self, cx: Cx<'_>, psn: Psn, request: &Op, original: u64) {
        let aeth = self.aeth(Syndrome::Ack);
        let op = match request {
            Op::CompareSwap { .. } | Op::FetchAdd { .. } => Op::AtomicAck { aeth, original },
            _ => Op::ReadResponse {
                position: Position::Only,
                aeth: Some(aeth),
            },
        };
        self.reply(cx, psn, op);
    }

    /// Sends packets of the current READ's response, or returns the PSN of one that has to wait.
    pub(super) fn answer_read(&mut self, cx: Cx<'_>, budget: &mut Budget) -> Result<(), Psn> {
        let (Some(mut stream), Some(route)) = (self.stream.take(), self.route.clone()) else {
            return Ok(());
        };
        let (mtu, region) = (self.executor.settings.mtu.bytes(), stream.region);
        let source = Source::Memory(Executor::readable(cx, &region));
        let mut batch = cx.port().endpoint.batch(cx.bh, &route);
        let stop = loop {
            let left = region.len.saturating_sub(stream.sent);
            let (len, position) = (left.min(mtu), Position::of(stream.sent == 0, left <= mtu));
            let aeth = (position != Position::Middle).then(|| self.aeth(Syndrome::Ack));
            let header = self.header(stream.psn, Op::ReadResponse { position, aeth });
            budget.spend(len);
            // Without memory the rest is as good as lost, and the requester asks again.
            let Ok(mut packet) = batch.start(&header, len) else {
                cx.port().counters.inc(Counter::SendErrors);
                return Ok(());
            };
            if let Err(stop) = source.send(cx, &mut self.gate, (stream.sent, len), &mut packet) {
                break stop;
            }
            packet.finish();
            self.stall = None;
            (stream.psn, stream.sent) = (stream.psn.add(1), stream.sent + len);
            if position.is_last() || budget.is_spent() {
                self.stream = (!position.is_last()).then_some(stream);
                return Ok(());
            }
        };
        drop(batch);
        let Halt::Reject(reject) = Halt::at_region(stop) else {
            self.stream = Some(stream);
            return Err(stream.psn);
        };
        // The network may repeat a READ long after its key was given up, which is no error. The
        // requester then ignores the NAK.
        let awaited = self
            .stall
            .take()
            .is_some_and(|stall| stall.psn == stream.psn);
        if !stream.duplicate || awaited {
            self.executor.reject(cx, &reject);
        }
        self.reply(
            cx,
            stream.psn,
            Op::Ack(self.aeth(Syndrome::Nak(reject.nak))),
        );
        Ok(())
    }
}

#[kunit_tests(ferrule_history)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_newest_results() -> Result {
        let mut history = History::new(QpKind::Rc)?;
        for count in 0..200 {
            history.add(Psn::new(count), count.into());
        }
        history.add(Psn::new(150), 7);
        assert_eq!(history.find(Psn::new(72)), None);
        assert_eq!(history.find(Psn::new(73)), Some(73));
        assert_eq!(history.find(Psn::new(150)), Some(7));
        Ok(())
    }
}
