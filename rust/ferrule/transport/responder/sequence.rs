// SPDX-License-Identifier: GPL-2.0

//! What a request packet is to the responder: the next, a duplicate or a stray (IBA 9.7.4, 9.8).

use super::{answer::Stream, Halt, Parked, Piece, Responder};
use crate::{
    counters::Counter,
    transport::{buffer::Source, Cx},
    wire::{Nak, Op, Packet, Position, Service, Syndrome},
};

impl Responder {
    /// Handles a packet in its turn. If it parks, it has changed nothing but bytes that it will
    /// write again.
    #[inline]
    pub(super) fn process(&mut self, cx: Cx<'_>, packet: &Packet<'_>) -> Result<(), Parked> {
        let header = &packet.header;
        let (psn, expected) = (header.psn, self.executor.expected);
        match (header.service, header.op) {
            (Service::Rc, _) if psn == expected => return self.take_next(cx, packet),
            (Service::Rc, _) if psn.is_before(expected) => self.repeat(cx, packet),
            (Service::Rc, _) => {
                cx.port().counters.inc(Counter::OutOfSequenceRequests);
                if !self.nak_sent {
                    self.nak(cx, expected, Syndrome::Nak(Nak::Sequence));
                }
            }
            (Service::Uc, Op::Send { position, .. } | Op::Write { position, .. }) => {
                // After a gap, everything is dropped until a message begins.
                if !position.is_first() && (psn != expected || !self.executor.in_message()) {
                    self.executor.drop_message(cx);
                    return Ok(());
                }
                let result = self.place(cx, packet, position);
                self.settle_unreliable(cx, result)?;
                self.executor.expected = psn.add(1);
            }
            (Service::Ud, Op::Datagram { deth, extra }) => {
                let (own, fields) = ((cx, &mut self.gate), (deth, extra, header.solicited));
                let data = (Source::Bytes(packet.payload), packet.payload.len() as u32);
                let result = (self.executor).datagram(own, fields, packet.origin, data, None);
                return self.settle_unreliable(cx, result);
            }
            _ => cx.port().counters.inc(Counter::DroppedPackets),
        }
        Ok(())
    }

    /// An unreliable service tells its peer nothing.
    #[inline]
    pub(super) fn settle_unreliable(
        &mut self,
        cx: Cx<'_>,
        result: Result<(), Halt>,
    ) -> Result<(), Parked> {
        match result {
            Ok(()) => {}
            Err(Halt::Parked) => return Err(Parked),
            Err(Halt::Reject(reject)) => self.executor.reject(cx, &reject),
            Err(Halt::NotReady | Halt::Sender(_)) => self.executor.drop_message(cx),
        }
        self.stall = None;
        Ok(())
    }

    #[inline]
    fn place(&mut self, cx: Cx<'_>, packet: &Packet<'_>, position: Position) -> Result<(), Halt> {
        let (len, mtu) = (
            packet.payload.len() as u32,
            self.executor.settings.mtu.bytes(),
        );
        let least = match position {
            Position::First | Position::Middle => mtu,
            Position::Last => 1,
            Position::Only => 0,
        };
        if !(least..=mtu).contains(&len) {
            return Err(Halt::invalid("a packet's length does not fit the path MTU"));
        }
        let piece = Piece {
            op: packet.header.op,
            solicited: packet.header.solicited,
            source: Source::Bytes(packet.payload),
            part: (0, len),
            whole: None,
        };
        (self.executor).place(cx, (cx, &mut self.gate), &piece, &mut 0)
    }

    /// Handles the packet that a reliable service expects.
    #[inline]
    fn take_next(&mut self, cx: Cx<'_>, packet: &Packet<'_>) -> Result<(), Parked> {
        let psn = packet.header.psn;
        match self.execute(cx, packet) {
            Ok(packets) => {
                self.executor.expected = psn.add(packets);
                self.nak_sent = false;
                self.owes_ack = !packet.header.ack_request
                    && matches!(packet.header.op, Op::Send { .. } | Op::Write { .. });
            }
            Err(Halt::Parked) => return Err(Parked),
            Err(Halt::NotReady | Halt::Sender(_)) => {
                self.nak(cx, psn, Syndrome::Rnr(self.executor.rnr_code()));
            }
            Err(Halt::Reject(reject)) => {
                self.executor.reject(cx, &reject);
                self.nak(cx, psn, Syndrome::Nak(reject.nak));
            }
        }
        self.stall = None;
        Ok(())
    }

    /// Carries out and answers a request packet, and says how many PSNs it stands for.
    #[inline]
    fn execute(&mut self, cx: Cx<'_>, packet: &Packet<'_>) -> Result<u32, Halt> {
        let header = &packet.header;
        match header.op {
            Op::Send { position, .. } | Op::Write { position, .. } => {
                self.place(cx, packet, position)?;
                if header.ack_request {
                    self.ack(cx, header.psn);
                }
            }
            _ if self.executor.in_message() => {
                return Err(Halt::invalid("the opcodes are out of sequence"))
            }
            Op::Read(_) if !packet.payload.is_empty() => {
                return Err(Halt::invalid("a READ request has a payload"))
            }
            Op::Read(reth) => {
                let region = self.executor.admit_read(reth)?;
                self.executor.count_message();
                let stream = self.stream.insert(Stream::new(header.psn, region, false));
                return Ok(stream.packets(self.executor.settings.mtu));
            }
            op => {
                let waiter = (cx, &mut self.gate);
                let original = self.executor.operate(cx, waiter, &op, packet.payload)?;
                self.history.add(header.psn, original);
                self.answer_operation(cx, header.psn, &op, original);
            }
        }
        Ok(1)
    }

    /// Answers a duplicate again. Only a READ is carried out again.
    #[cold]
    fn repeat(&mut self, cx: Cx<'_>, packet: &Packet<'_>) {
        cx.port().counters.inc(Counter::DuplicateRequests);
        let (header, expected) = (&packet.header, self.executor.expected);
        match header.op {
            Op::Send { .. } | Op::Write { .. } if header.ack_request => {
                self.ack(cx, expected.sub(1));
            }
            Op::Send { .. } | Op::Write { .. } => {}
            Op::Read(reth) => {
                let (mtu, taken) = (self.executor.settings.mtu, expected.since(header.psn));
                let region = self.executor.admit_read(reth).ok();
                let stream = region.map(|region| Stream::new(header.psn, region, true));
                self.stream = stream.filter(|stream| stream.packets(mtu) <= taken);
            }
            op => {
                if let Some(original) = self.history.find(header.psn) {
                    self.answer_operation(cx, header.psn, &op, original);
                }
            }
        }
    }
}
