// SPDX-License-Identifier: GPL-2.0

//! Short stops of the device in the middle of a peer's request.
//!
//! The protocol waits for one as it would for a page. Stops are some ticks apart, so that a stream
//! of requests is hardly slowed, while a request that comes alone always meets one.

use kernel::time::{Delta, Instant, Monotonic};

/// The longest stop, which is well below any timeout.
const LONGEST: Delta = Delta::from_millis(2);

/// How many ticks after a stop has ended there is no other.
const REST: i64 = 3;

#[derive(Default)]
pub(super) struct Pauses {
    /// When the stop ends that the queue pair has yet to be woken from.
    until: Option<Instant<Monotonic>>,
    not_before: Option<Instant<Monotonic>>,
    /// Whether the latest READ or atomic has had its stop, and will now come again.
    response_waited: bool,
}

fn is_ahead(time: &Instant<Monotonic>) -> bool {
    (Instant::now() - *time).is_negative()
}

impl Pauses {
    /// Starts a stop of one `tick` if it is time for one, and says when it ends.
    pub(super) fn begin(&mut self, tick: Delta) -> Option<Instant<Monotonic>> {
        if self.until.is_some() || self.not_before.as_ref().is_some_and(is_ahead) {
            return None;
        }
        self.until = Some(Instant::now() + tick.min(LONGEST));
        self.until
    }

    /// The same for a response. The access that follows a stop gets none, however late it is.
    pub(super) fn begin_response(&mut self, tick: Delta) -> Option<Instant<Monotonic>> {
        let until = (!self.response_waited).then(|| self.begin(tick)).flatten();
        self.response_waited = until.is_some();
        until
    }

    pub(super) fn is_pending(&self) -> bool {
        self.until.is_some()
    }

    /// Says whether a stop has just ended.
    pub(super) fn end(&mut self, tick: Delta) -> bool {
        let ended = self.until.take_if(|until| !is_ahead(until)).is_some();
        if ended {
            self.not_before = Some(Instant::now() + tick * REST);
        }
        ended
    }
}
