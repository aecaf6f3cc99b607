// SPDX-License-Identifier: GPL-2.0

//! What a request packet is to the responder: the next, a duplicate or a stray (IBA 9.7.4, 9.8).

use super::{stream::Stream, Incoming, Reply, Responder, Via};
use crate::{
    counters::Counter,
    protocol::{
        context::{Context, Platform},
        dma::Dma,
        stop::Stop,
    },
    wire::{Nak, Op, Packet, Psn, Service, Syndrome},
};

impl<P: Platform> Responder<P> {
    /// Handles a packet in its turn, or returns its PSN if it has to wait for a page. It has then
    /// changed nothing but bytes that it will write again.
    #[inline]
    pub(super) fn process(&mut self, cx: impl Context<P>, packet: &Packet<'_>) -> Result<(), Psn> {
        let (header, expected) = (&packet.header, self.executor.expected());
        match (header.service, header.op) {
            (Service::Rc, _) if header.psn.is_before(expected) => self.repeat(cx, packet),
            (Service::Rc, _) if header.psn != expected => self.stray(cx),
            // After a gap, an unreliable service drops everything until a message begins.
            (Service::Uc, Op::Send { position, .. } | Op::Write { position, .. })
                if !position.is_first()
                    && (header.psn != expected || !self.executor.in_message()) =>
            {
                self.executor.drop_message(cx);
            }
            _ => return self.take(cx, packet),
        }
        Ok(())
    }

    /// Carries out a packet that is due, and answers it if the service is reliable.
    #[inline]
    fn take(&mut self, cx: impl Context<P>, packet: &Packet<'_>) -> Result<(), Psn> {
        let (header, executor) = (&packet.header, &mut self.executor);
        let incoming = Incoming {
            op: header.op,
            solicited: header.solicited,
            data: packet.payload.into(),
            via: match header.service {
                Service::Ud => Via::Datagram(packet.origin),
                _ => Via::Packet,
            },
        };
        let result = match executor.execute(cx, &mut Dma::new(cx, &mut self.page), &incoming) {
            Err(Stop::Fault(_)) => return Err(header.psn),
            result => result.map_err(|stop| executor.refuse(cx, &stop)),
        };
        self.stall = None;
        let Some(answers) = self
            .answers
            .as_mut()
            .filter(|_| header.service == Service::Rc)
        else {
            if header.service == Service::Uc {
                executor.expect(header.psn.add(1));
            }
            return Ok(());
        };
        let reply = match result {
            Ok(reply) => reply,
            Err(syndrome) => {
                if let Some(syndrome) = syndrome {
                    answers.nak(cx, executor, header.psn, syndrome);
                }
                return Ok(());
            }
        };
        executor.expect(header.psn.add(1));
        answers.took(header.ack_request || !matches!(reply, Reply::Ack));
        match reply {
            Reply::Ack if header.ack_request => answers.ack(cx, executor),
            Reply::Ack => {}
            Reply::Read(range) => {
                let stream = self.stream.insert(Stream::new(header.psn, range, false));
                executor.expect(header.psn.add(stream.packets(executor.settings.mtu)));
            }
            Reply::Atomic(_) | Reply::Empty => {
                let original = if let Reply::Atomic(original) = reply {
                    original
                } else {
                    0
                };
                self.history.add(header.psn, original);
                answers.operation(cx, executor, header, original);
            }
        }
        Ok(())
    }

    /// Tells the requester, once, that packets are missing.
    #[cold]
    fn stray(&mut self, cx: impl Context<P>) {
        cx.count(Counter::OutOfSequenceRequests, 1);
        if let Some(answers) = self
            .answers
            .as_mut()
            .filter(|answers| !answers.has_sent_nak())
        {
            let expected = self.executor.expected();
            answers.nak(cx, &self.executor, expected, Syndrome::Nak(Nak::Sequence));
        }
    }

    /// Answers a duplicate again. Only a READ is carried out again.
    #[cold]
    fn repeat(&mut self, cx: impl Context<P>, packet: &Packet<'_>) {
        cx.count(Counter::DuplicateRequests, 1);
        let (header, executor) = (&packet.header, &self.executor);
        let Some(answers) = &self.answers else {
            return;
        };
        match header.op {
            Op::Send { .. } | Op::Write { .. } if header.ack_request => answers.ack(cx, executor),
            Op::Send { .. } | Op::Write { .. } => {}
            Op::Read(reth) => {
                let (mtu, taken) = (executor.settings.mtu, executor.expected().since(header.psn));
                let range = executor.admit_read(reth).ok();
                let stream = range.map(|range| Stream::new(header.psn, range, true));
                self.stream = stream.filter(|stream| stream.packets(mtu) <= taken);
            }
            _ => {
                if let Some(original) = self.history.find(header.psn) {
                    answers.operation(cx, executor, header, original);
                }
            }
        }
    }
}
