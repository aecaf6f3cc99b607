// SPDX-License-Identifier: GPL-2.0

//! The response to a READ, packet by packet.

use super::{Executor, Responder};
use crate::{
    counters::Counter,
    memory::Range,
    protocol::{
        context::{Batch, Context, Platform, Writer},
        dma::Dma,
        stop::Stop,
        Budget,
    },
    wire::{Op, Position, Psn, Syndrome},
};
use rdma::ib::Mtu;

/// A response, as far as it has come.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    psn: Psn,
    range: Range,
    sent: u32,
    duplicate: bool,
}

impl Stream {
    pub(super) fn new(psn: Psn, range: Range, duplicate: bool) -> Self {
        Self {
            psn,
            range,
            sent: 0,
            duplicate,
        }
    }

    /// The PSN of its next packet.
    pub(super) fn psn(&self) -> Psn {
        self.psn
    }

    pub(super) fn packets(&self, mtu: Mtu) -> u32 {
        self.range.len.div_ceil(mtu.bytes()).max(1)
    }
}

impl<P: Platform> Responder<P> {
    /// Sends packets of the current response, or returns the PSN of one that waits for a page.
    pub(super) fn answer_read(
        &mut self,
        cx: impl Context<P>,
        budget: &mut Budget,
    ) -> Result<(), Psn> {
        let (Some(mut stream), Some(answers)) = (self.stream.take(), &self.answers) else {
            return Ok(());
        };
        let (mtu, aeth) = (
            self.executor.settings.mtu.bytes(),
            self.executor.aeth(Syndrome::Ack),
        );
        let source = Executor::readable(cx, stream.range);
        let mut dma = Dma::new(cx, &mut self.page);
        let mut batch = cx.batch(&answers.route);
        let stop = loop {
            let left = stream.range.len.saturating_sub(stream.sent);
            let (len, position) = (left.min(mtu), Position::of(stream.sent == 0, left <= mtu));
            let aeth = (position != Position::Middle).then_some(aeth);
            let header = answers.header(stream.psn, Op::ReadResponse { position, aeth });
            budget.spend(len);
            // Without memory the rest is as good as lost, and the requester asks again.
            let Some(mut packet) = batch.start(&header, len) else {
                cx.count(Counter::SendErrors, 1);
                return Ok(());
            };
            if let Err(stop) = dma.send(&source.slice(stream.sent, len), &mut packet) {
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
        let Stop::Nak { nak, .. } = stop else {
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
            self.executor.refuse(cx, &stop);
        }
        answers.send(
            cx,
            stream.psn,
            Op::Ack(self.executor.aeth(Syndrome::Nak(nak))),
        );
        Ok(())
    }
}
