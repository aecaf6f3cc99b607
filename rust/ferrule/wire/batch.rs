// SPDX-License-Identifier: GPL-2.0

//! The send path: packets are built in place in socket buffers, and leave in GSO batches.

use super::{
    encode::{padding, Sink},
    icrc::{self, Icrc, ICRC_LEN},
    Endpoint, Header, Route, Service,
};
use crate::{counters::Counter, inject::FAIL_PACKET};
use rdma::{
    base::{sync::Bh, Span},
    soft::net::{Flow, GsoBatch, Slot},
};

/// There is no memory for a packet now. Nothing was sent, and the caller may try again later.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NoMemory;

/// Packets on their way along one route. They leave in order, the last when this is dropped.
///
/// A packet that cannot be routed or sent is counted and lost, as on a real link.
pub(crate) struct Batch<'a> {
    endpoint: &'a Endpoint,
    bh: &'a Bh,
    flow: Option<&'a Flow>,
    buffer: Option<GsoBatch<'a>>,
    /// Whether packets may share a buffer.
    gso: bool,
    /// Whether the packets count towards [`Endpoint::congested`].
    unreliable: bool,
}

impl<'a> Batch<'a> {
    #[inline]
    pub(super) fn new(endpoint: &'a Endpoint, bh: &'a Bh, route: &'a Route) -> Self {
        let flow = route.flow.as_ref();
        Self {
            endpoint,
            bh,
            flow,
            buffer: None,
            gso: endpoint.settings.gso(),
            unreliable: false,
        }
    }

    /// Starts a packet, whose `payload_len` bytes the caller then puts into the writer.
    #[inline]
    pub(crate) fn start(
        &mut self,
        header: &Header,
        payload_len: u32,
    ) -> Result<Writer<'_, 'a>, NoMemory> {
        let len = header.packet_len(payload_len);
        if self
            .buffer
            .as_ref()
            .is_some_and(|buffer| !(self.gso && buffer.accepts(len)))
        {
            self.send();
        }
        self.unreliable = header.service != Service::Rc;
        let buffer = match &mut self.buffer {
            Some(buffer) => buffer,
            none => none.insert(GsoBatch::new(self.bh, len).map_err(|_| NoMemory)?),
        };
        let mut writer = Writer {
            slot: buffer.slot(len).map_err(|_| NoMemory)?,
            endpoint: self.endpoint,
            flow: self.flow,
            pad: padding(payload_len as usize),
            overrun: false,
        };
        header.encode(payload_len, &mut writer);
        Ok(writer)
    }

    /// Sends a FLUSH with the wrong ICRC that rxe expects of one. Other peers drop it.
    #[cold]
    pub(crate) fn flush_for_rxe(&mut self, header: &Header) {
        if let Ok(writer) = self.start(header, 0) {
            writer.finish_with(icrc::as_rxe);
        }
    }

    /// Sends the packets that are finished.
    fn send(&mut self) {
        let (Some(buffer), Some(flow)) = (self.buffer.take(), self.flow) else {
            return;
        };
        let (packets, bytes) = (buffer.count().into(), buffer.payload_len() as u64);
        let Endpoint { link, counters, .. } = self.endpoint;
        if link.send(self.bh, flow, buffer, self.unreliable).is_ok() {
            counters.add(Counter::SentPackets, packets);
            counters.add(Counter::SentBytes, bytes);
        } else {
            counters.add(Counter::SendErrors, packets);
        }
    }
}

impl Drop for Batch<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.buffer.is_some() {
            self.send();
        }
    }
}

/// One packet being built. Dropping it unfinished cancels that packet alone.
pub(crate) struct Writer<'b, 'a> {
    slot: Slot<'b, 'a>,
    endpoint: &'a Endpoint,
    flow: Option<&'a Flow>,
    pad: usize,
    /// The caller put more than it announced.
    overrun: bool,
}

impl Sink for Writer<'_, '_> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        Writer::put(self, bytes);
    }
}

impl Writer<'_, '_> {
    /// Appends to the payload.
    #[inline(always)]
    pub(crate) fn put(&mut self, bytes: &[u8]) {
        self.overrun |= !self.slot.put(bytes);
    }

    /// Appends to the payload from a region's memory.
    #[inline]
    pub(crate) fn put_span(&mut self, span: &Span<'_>) {
        self.overrun |= !self.slot.put_span(span);
    }

    /// Seals the packet. The ICRC is taken from our copy of the payload, so it is right even if the
    /// process changes its buffer meanwhile.
    #[inline]
    pub(crate) fn finish(self) {
        self.finish_with(|icrc, _| Some(icrc));
    }

    #[inline]
    fn finish_with(mut self, adjust: impl FnOnce(Icrc, &[u8]) -> Option<Icrc>) {
        let counters = &self.endpoint.counters;
        if FAIL_PACKET.strikes() {
            counters.inc(Counter::DroppedPackets);
        } else if self.seal(adjust).is_none() || !self.slot.commit() {
            counters.inc(Counter::SendErrors);
        }
    }

    fn seal(&mut self, adjust: impl FnOnce(Icrc, &[u8]) -> Option<Icrc>) -> Option<()> {
        if self.overrun || self.slot.remaining() != self.pad + ICRC_LEN {
            return None;
        }
        for _ in 0..self.pad {
            self.put(&[0]);
        }
        let packet = self.slot.filled();
        let headers = self
            .flow?
            .headers()
            .segment(self.slot.index(), packet.len() + ICRC_LEN);
        let icrc = adjust(icrc::compute(&headers, packet)?, packet)?;
        self.put(&icrc);
        Some(())
    }
}
