// SPDX-License-Identifier: GPL-2.0

//! Placing a peer's messages, whichever path they came by (IBA 9.7.4).
//!
//! Methods take the responder's own [`Cx`], and a waiter: the queue pair that a page fault is to
//! wake, with its gate. That is the responder for a packet, and the requester on the local path.

use super::Halt;
use crate::{
    counters::Counter,
    ids::{Iova, Key},
    limits::MAX_MESSAGE,
    memory::{Accessor, Need},
    queue::Receive,
    transport::{
        buffer::{Buffer, End, Gate, Source, Stop},
        journal::Cause,
        Cx,
    },
    wire::{Deth, Extra, Nak, Op, Origin, Psn, Reth},
};
use kernel::sync::atomic::Relaxed;
use rdma::verbs::{
    self, AccessFlag, CompletionKind, Datagram, Mtu, QpKind, QpSettings, Sge, Status,
};

/// The bytes of network header that precede a datagram in its buffer.
const GRH: u32 = 40;

pub(super) type Waiter<'a, 'g> = (Cx<'a>, &'g mut Gate);

/// A part of a SEND or WRITE: a packet, or on the local path any run of bytes.
pub(in crate::transport) struct Piece<'a> {
    pub(in crate::transport) op: Op,
    pub(in crate::transport) solicited: bool,
    pub(in crate::transport) source: Source<'a>,
    /// The offset and length of the piece in `source`.
    pub(in crate::transport) part: (u32, u32),
    /// On the local path, the length of the message. There a piece may be done in part.
    pub(in crate::transport) whole: Option<u32>,
}

/// A SEND or WRITE that has begun.
#[derive(Clone, Copy)]
pub(super) struct Message {
    /// The memory that a WRITE names.
    region: Option<Sge>,
    placed: u32,
}

pub(in crate::transport) struct Executor {
    pub(super) settings: QpSettings,
    pub(super) expected: Psn,
    /// How many messages have completed.
    pub(super) msn: u32,
    pub(super) message: Option<Message>,
    /// Valid while `has_receive`. An unreliable service reuses it after a broken message.
    pub(super) receive: Receive,
    pub(super) has_receive: bool,
}

pub(super) fn region(iova: Iova, key: Key, len: u32) -> Sge {
    let (addr, key) = (iova.0, key.0);
    Sge { addr, len, key }
}

/// The memory that a peer names with a key.
pub(super) fn remote<'a>(cx: Cx<'a>, region: &'a Sge, need: Need) -> Buffer<'a> {
    Buffer {
        who: &cx.qp.who,
        sges: core::slice::from_ref(region),
        need,
        wanted: region.len,
    }
}

impl Executor {
    pub(super) fn new() -> Self {
        Self {
            settings: QpSettings::default(),
            expected: Psn::default(),
            msn: 0,
            message: None,
            receive: Receive::empty(),
            has_receive: false,
        }
    }

    pub(in crate::transport) fn rnr_code(&self) -> u8 {
        self.settings.min_rnr_timer
    }

    pub(in crate::transport) fn skip_to(&mut self, psn: Psn) {
        self.expected = psn;
    }

    pub(in crate::transport) fn count_message(&mut self) {
        self.msn = self.msn.wrapping_add(1);
    }

    pub(super) fn in_message(&self) -> bool {
        self.message.is_some()
    }

    /// Finds on the local path what packets of the wrong size would show on the wire.
    #[inline]
    pub(in crate::transport) fn check_mtu(&self, peer: Mtu, len: u32) -> Result<(), Halt> {
        match peer == self.settings.mtu || len <= peer.min(self.settings.mtu).bytes() {
            true => Ok(()),
            false => Err(Halt::invalid("the two sides have different path MTUs")),
        }
    }

    #[inline]
    pub(super) fn allow(&self, right: AccessFlag, why: &'static str) -> Result<(), Halt> {
        match self.settings.access.contains(right) {
            true => Ok(()),
            false => Err(Halt::invalid(why)),
        }
    }

    /// Makes sure that a receive request is at hand.
    #[inline]
    pub(super) fn take_receive(&mut self, cx: Cx<'_>) -> Result<(), Halt> {
        if !self.has_receive {
            let max = cx.port().memory.max_sge_len();
            let taken = cx.qp.receives.take(cx.bh, max, &mut self.receive);
            taken.ok_or(Halt::NotReady)?;
            self.has_receive = true;
        }
        Ok(())
    }

    /// Checks that the receive at hand can take `wanted` bytes, of which `placed` are there.
    /// A `long` message is one of several packets.
    #[inline]
    fn receive_buffer<'a>(
        &'a self,
        (cx, who): (Cx<'_>, &'a Accessor),
        placed: u32,
        (wanted, long): (u64, bool),
    ) -> Result<Buffer<'a>, Halt> {
        let room = self.receive.room.map_err(|bad| {
            Halt::reject(
                Nak::RemoteOperation,
                Some(bad.status()),
                Cause::Rule(bad.words()),
            )
        })?;
        let room = room.min(MAX_MESSAGE.into());
        if wanted > room {
            let (status, cause) = (Some(Status::LocalLength), Cause::TooLong(wanted, room));
            return Err(Halt::reject(Nak::InvalidRequest, status, cause));
        }
        let buffer = Buffer {
            who,
            sges: self.receive.sges(),
            need: Need::LocalWrite,
            wanted: wanted as u32,
        };
        // A hold checks what is wanted of the SGE that it starts in, but not of the others. A first
        // packet does not say how much will follow, so then all of the buffer is checked.
        let checked = match (placed, long) {
            (0, true) => {
                let wanted = room as u32;
                Buffer { wanted, ..buffer }.check(cx, 0)
            }
            (0, false) if buffer.sges.len() > 1 => buffer.check(cx, 0),
            _ => Ok(()),
        };
        checked.map_err(|cause| Halt::at_receive(Stop::Failed(cause)))?;
        Ok(buffer)
    }

    /// Stores a piece of a message, counts its bytes in `done`, and ends the message with its last.
    #[inline]
    pub(in crate::transport) fn place(
        &mut self,
        cx: Cx<'_>,
        (waiter, gate): Waiter<'_, '_>,
        piece: &Piece<'_>,
        done: &mut u32,
    ) -> Result<(), Halt> {
        let (position, extra, write) = match piece.op {
            Op::Send { position, extra } => (position, extra, None),
            Op::Write {
                position,
                reth,
                extra,
            } => (position, extra, Some(reth)),
            _ => return Err(Halt::invalid("the opcode is not a request's")),
        };
        let mut message = self.open(cx, position.is_first(), write)?;
        let last = position.is_last();
        let end = u64::from(message.placed) + u64::from(piece.part.1);
        if message.region.is_none() || last && extra != Extra::None {
            self.take_receive(cx)?;
        }

        let who = receiver(cx);
        let (target, at_target): (_, fn(Stop) -> Halt) = match &message.region {
            Some(region) if end > region.len.into() || last && end != region.len.into() => {
                return Err(Halt::invalid(
                    "a WRITE's length is not what its header said",
                ))
            }
            Some(region) => (remote(cx, region, Need::RemoteWrite), Halt::at_region),
            None => {
                let wanted = piece.whole.map_or(end, |whole| end.max(whole.into()));
                let long = !last || wanted > self.settings.mtu.bytes().into();
                let buffer = self.receive_buffer((cx, &who), message.placed, (wanted, long))?;
                (buffer, Halt::at_receive)
            }
        };
        let copied = (piece.source).copy(waiter, gate, piece.part, (&target, message.placed), done);
        message.placed = message.placed.saturating_add(*done);
        if copied.is_ok() || piece.whole.is_some() && *done != 0 {
            self.message = Some(message);
        }
        copied.map_err(|end| match end {
            End::Source(stop) => Halt::Sender(stop),
            End::Target(stop) => at_target(stop),
        })?;
        match last {
            true => self.close(cx, &message, extra, piece.solicited),
            false => Ok(()),
        }
    }

    /// The message that a piece begins or continues. `write` has the header of a WRITE's piece.
    #[inline]
    fn open(&self, cx: Cx<'_>, first: bool, write: Option<Option<Reth>>) -> Result<Message, Halt> {
        match (first, self.message) {
            (false, Some(message)) if message.region.is_some() == write.is_some() => Ok(message),
            // An unreliable service may have lost the end of the previous message.
            (true, previous) if previous.is_none() || cx.qp.kind != QpKind::Rc => {
                let reth = write.flatten();
                if let Some(reth) = reth {
                    let why = "the queue pair's access flags allow no remote WRITE";
                    self.allow(AccessFlag::RemoteWrite, why)?;
                    check_length(reth)?;
                }
                let region = reth.map(|reth| region(reth.iova, reth.key, reth.len));
                Ok(Message { region, placed: 0 })
            }
            _ => Err(Halt::invalid("the opcodes are out of sequence")),
        }
    }

    #[inline]
    fn close(
        &mut self,
        cx: Cx<'_>,
        message: &Message,
        extra: Extra,
        solicited: bool,
    ) -> Result<(), Halt> {
        if let Extra::Invalidate(key) = extra {
            let invalidated = cx.port().memory.invalidate(cx.bh, &cx.qp.who, key, true);
            invalidated.map_err(|refusal| {
                let status = Some(Status::RemoteInvalidRequest);
                Halt::reject(Nak::RemoteAccess, status, Cause::Refused(refusal))
            })?;
        }
        self.message = None;
        self.count_message();
        let kind = match (message.region, extra) {
            (None, _) => CompletionKind::Receive,
            (Some(_), Extra::None) => return Ok(()),
            (Some(_), _) => CompletionKind::ReceiveWrite,
        };
        self.complete(cx, (kind, message.placed), (extra, solicited), None)
    }

    /// Completes the receive at hand with success.
    #[inline]
    fn complete(
        &mut self,
        cx: Cx<'_>,
        (kind, len): (CompletionKind, u32),
        (extra, solicited): (Extra, bool),
        datagram: Option<Datagram>,
    ) -> Result<(), Halt> {
        let mut completion = cx.completion(self.receive.id, kind, Status::Success, len);
        completion.datagram = datagram;
        completion.extra = match extra {
            Extra::None => verbs::Extra::None,
            Extra::Immediate(data) => verbs::Extra::Immediate(data),
            Extra::Invalidate(key) => verbs::Extra::Invalidated(key.0),
        };
        self.has_receive = false;
        cx.port().counters.inc(Counter::Receives);
        match cx.complete(&cx.qp.recv_cq, &completion, solicited) {
            true => Ok(()),
            false => {
                let cause = Cause::Rule("its completion was lost");
                Err(Halt::reject(Nak::RemoteOperation, None, cause))
            }
        }
    }

    /// Delivers a datagram of `len` bytes. A fault in its source wakes `sender`, if there is one.
    pub(super) fn datagram(
        &mut self,
        (cx, gate): Waiter<'_, '_>,
        (deth, extra, solicited): (Deth, Extra, bool),
        origin: &Origin,
        (source, len): (Source<'_>, u32),
        sender: Option<Waiter<'_, '_>>,
    ) -> Result<(), Halt> {
        if deth.qkey != self.settings.qkey {
            cx.port().qkey_violations.add(1, Relaxed);
            return Err(Halt::invalid("its Q_Key is not the queue pair's"));
        }
        self.take_receive(cx)?;
        let (who, total) = (receiver(cx), u64::from(len) + u64::from(GRH));
        let target = self.receive_buffer((cx, &who), 0, (total, false))?;
        (target.write(cx, gate, 0, &origin.grh)).map_err(Halt::at_receive)?;
        let copied = match sender {
            Some(sender) => source.copy_between(sender, (0, len), (cx, gate), (&target, GRH)),
            None => source.copy(cx, gate, (0, len), (&target, GRH), &mut 0),
        };
        copied.map_err(|end| match end {
            End::Source(stop) => Halt::Sender(stop),
            End::Target(stop) => Halt::at_receive(stop),
        })?;
        let from = Datagram {
            source: deth.source.0,
            ipv6: origin.source.is_ipv6(),
            vlan: origin.vlan,
        };
        let what = (CompletionKind::Receive, target.wanted);
        self.complete(cx, what, (extra, solicited), Some(from))
    }
}

/// Who writes to a receive request's buffer: its keys belong to its queue's domain.
#[inline]
fn receiver(cx: Cx<'_>) -> Accessor {
    let pd = cx.qp.receives.pd;
    Accessor { pd, ..cx.qp.who }
}

pub(super) fn check_length(reth: Reth) -> Result<(), Halt> {
    match reth.len <= MAX_MESSAGE {
        true => Ok(()),
        false => Err(Halt::invalid("it is longer than 2 GiB")),
    }
}
