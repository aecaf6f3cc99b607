// SPDX-License-Identifier: GPL-2.0

//! The way back to a connected peer, and the short packets that take it (IBA 9.7.5).

use super::Executor;
use crate::{
    counters::Counter,
    ids::QpNumber,
    protocol::context::{Batch, Context, Platform, Writer},
    wire::{Header, Op, Origin, Path, Position, Psn, Service, Syndrome},
};
use core::net::IpAddr;

/// The addresses on a packet.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::protocol) struct Ends {
    source: IpAddr,
    dest: IpAddr,
}

impl Ends {
    #[inline]
    pub(in crate::protocol) fn of(origin: &Origin) -> Self {
        Self {
            source: origin.source,
            dest: origin.dest,
        }
    }

    /// Those of a packet that is sent along `path`.
    pub(in crate::protocol) fn along(path: &Path) -> Self {
        Self {
            source: path.source,
            dest: path.dest,
        }
    }

    /// Those of a packet that comes from the other end of `path`.
    pub(in crate::protocol) fn answering(path: &Path) -> Self {
        Self {
            source: path.dest,
            dest: path.source,
        }
    }
}

/// What the requester has been told.
#[derive(Clone, Copy, PartialEq)]
enum Told {
    Everything,
    /// Packets have been placed that no answer has covered yet.
    Less,
    /// To go back, which it has not done yet. Packets out of sequence get no further NAK.
    GoBack,
}

pub(super) struct Answers<P: Platform> {
    pub(super) route: P::Route,
    /// The addresses on the peer's packets.
    pub(super) ends: Ends,
    dest: QpNumber,
    told: Told,
}

impl<P: Platform> Answers<P> {
    pub(super) fn new(cx: impl Context<P>, path: Path, dest: QpNumber) -> Self {
        Self {
            route: cx.route(path, dest),
            ends: Ends::answering(&path),
            dest,
            told: Told::Everything,
        }
    }

    #[inline]
    pub(super) fn header(&self, psn: Psn, op: Op) -> Header {
        Header {
            service: Service::Rc,
            op,
            dest: self.dest,
            psn,
            solicited: false,
            ack_request: false,
        }
    }

    /// Sends a packet with no payload. If there is no memory for it, the requester asks again.
    pub(super) fn send(&self, cx: impl Context<P>, psn: Psn, op: Op) {
        let mut batch = cx.batch(&self.route);
        match batch.start(&self.header(psn, op), 0) {
            Some(packet) => packet.finish(),
            None => cx.count(Counter::SendErrors, 1),
        };
    }

    /// Acknowledges all that `executor` has carried out.
    #[inline]
    pub(super) fn ack(&self, cx: impl Context<P>, executor: &Executor) {
        self.send(
            cx,
            executor.expected().sub(1),
            Op::Ack(executor.aeth(Syndrome::Ack)),
        );
    }

    /// Records that the expected packet has been carried out, and whether it has been `answered`.
    #[inline]
    pub(super) fn took(&mut self, answered: bool) {
        self.told = if answered {
            Told::Everything
        } else {
            Told::Less
        };
    }

    /// Acknowledges what has been placed without a word.
    pub(super) fn catch_up(&mut self, cx: impl Context<P>, executor: &Executor) {
        if self.told == Told::Less {
            self.told = Told::Everything;
            self.ack(cx, executor);
        }
    }

    pub(super) fn has_sent_nak(&self) -> bool {
        self.told == Told::GoBack
    }

    pub(super) fn nak(
        &mut self,
        cx: impl Context<P>,
        executor: &Executor,
        psn: Psn,
        syndrome: Syndrome,
    ) {
        self.told = Told::GoBack;
        self.send(cx, psn, Op::Ack(executor.aeth(syndrome)));
    }

    /// Answers an atomic or a FLUSH.
    pub(super) fn operation(
        &self,
        cx: impl Context<P>,
        executor: &Executor,
        request: &Header,
        original: u64,
    ) {
        let aeth = executor.aeth(Syndrome::Ack);
        let op = match request.op {
            Op::CompareSwap { .. } | Op::FetchAdd { .. } => Op::AtomicAck { aeth, original },
            _ => Op::ReadResponse {
                position: Position::Only,
                aeth: Some(aeth),
            },
        };
        self.send(cx, request.psn, op);
    }
}
