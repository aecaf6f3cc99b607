// SPDX-License-Identifier: GPL-2.0

//! Requests that are not carried out, and what that means for the responder (IBA 9.9.3).

use super::Executor;
use crate::{
    counters::Counter,
    protocol::{context::Consumer, state, stop::Stop, Cause, Effect},
    wire::{Nak, Syndrome},
};
use rdma::ib::{Event, QpKind, Status};

impl Executor {
    /// Gives up on an unreliable service's message.
    pub(super) fn drop_message(&mut self, cx: impl Consumer) {
        self.message = None;
        cx.count(Counter::DroppedPackets, 1);
    }

    /// Does what `stop` means on this side, and says what a reliable service tells its requester.
    #[cold]
    pub(in crate::protocol) fn refuse(
        &mut self,
        cx: impl Consumer,
        stop: &Stop,
    ) -> Option<Syndrome> {
        let syndrome = match *stop {
            Stop::Nak {
                nak,
                receive,
                cause,
            } => {
                self.reject(cx, nak, receive, cause);
                Syndrome::Nak(nak)
            }
            _ => Syndrome::Rnr(self.settings.min_rnr_timer),
        };
        if cx.kind() != QpKind::Rc {
            self.drop_message(cx);
            return None;
        }
        cx.count(
            Counter::SentRnr,
            matches!(syndrome, Syndrome::Rnr(_)).into(),
        );
        Some(syndrome)
    }

    fn reject(&mut self, cx: impl Consumer, nak: Nak, receive: Option<Status>, cause: Cause) {
        let reliable = cx.kind() == QpKind::Rc;
        // The management layer would lose a buffer for good over a datagram that is too long.
        let too_long = matches!(cause, Cause::TooLong { .. });
        let receive = receive.filter(|_| !too_long || cx.kind() != QpKind::Gsi);
        // Nothing that a peer sends may stop an unreliable service; a bad receive request does.
        let is_new = (reliable || receive.is_some() && !too_long) && state::enter_error(cx);
        match receive {
            Some(status) => {
                self.message = None;
                self.receiver.fail(cx, status, Some(cause));
            }
            None if reliable => cx.note(Effect::Rejected, cause),
            None => cx.note(Effect::Dropped, cause),
        }
        if is_new && receive.is_none() {
            cx.raise(match nak {
                Nak::RemoteAccess => Event::QpAccessError,
                Nak::InvalidRequest => Event::QpRequestError,
                _ => Event::QpFatal,
            });
        }
    }

    /// Completes the oldest receive as flushed, if there is one. Those of a shared queue stay there.
    pub(super) fn flush_one(&mut self, cx: impl Consumer) -> Option<()> {
        if !cx.shares_receives() {
            self.receiver.take(cx).ok()?;
        }
        self.message = None;
        self.receiver.fail(cx, Status::Flushed, None)
    }
}
