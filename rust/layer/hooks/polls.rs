// SPDX-License-Identifier: GPL-2.0

//! Polling and arming a CQ.

use super::{
    contexts::provider, failure, handle, originals::spread, refused, tell_ledger, waits, EINVAL,
};
use crate::{
    sanitizers::Arrival,
    state::{self, State},
    sys::*,
};
use check::model::{Attempt, Completion, Handle, Side, Status};
use core::{
    ffi::c_int,
    slice,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// [`IDLE`] has two to this power of places.
const IDLE_BITS: u32 = 12;
/// By a hash of a CQ, the [`Poll::mark`] of its latest poll that found nothing.
static IDLE: [AtomicU64; 1 << IDLE_BITS] = [const { AtomicU64::new(0) }; 1 << IDLE_BITS];

/// One poll of a CQ. Most polls find nothing, and the model learns nothing from the second in a row.
/// That one takes no lock, so threads that spin on their CQs do not hold each other up.
pub(super) struct Poll {
    cq: Handle,
    /// A hash of the CQ and of the model's generation when the poll began.
    mark: u64,
    /// Whether the CQ's last poll found nothing, and the model has heard nothing since.
    repeated: bool,
}

impl Poll {
    pub(super) fn new(cq: Handle) -> Self {
        let mark = cq.0 ^ state::generation().wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let repeated = IDLE[spread(cq, IDLE_BITS)].load(Relaxed) == mark;
        Self { cq, mark, repeated }
    }

    /// Whether `verb` may be called on the CQ. If not, it is to fail with `EINVAL`.
    pub(super) fn is_allowed(&self, verb: &str) -> bool {
        let ask = || {
            state::glance(|state| {
                let (model, recorder) = (&state.model, &mut state.recorder);
                Ok(model.using(recorder, verb, self.cq) && model.locking(recorder, verb, self.cq))
            })
        };
        self.repeated || ask() != Some(false)
    }

    /// One that goes on from another. If it finds nothing, the next poll must still be asked about.
    pub(super) fn continued(cq: Handle) -> Self {
        Self {
            cq,
            mark: 0,
            repeated: false,
        }
    }

    /// The poll has returned no completion.
    pub(super) fn found_nothing(&self) {
        if !self.repeated {
            state::glance(|state| {
                state.model.polled(&mut state.recorder, self.cq, true);
                IDLE[spread(self.cq, IDLE_BITS)].store(self.mark, Relaxed);
                Ok(())
            });
        }
    }
}

pub(super) fn side(opcode: ibv_wc_opcode) -> Side {
    if opcode & IBV_WC_RECV == 0 {
        Side::Send
    } else {
        Side::Receive
    }
}

/// What a successful receive with this `opcode` and `byte_len` has brought.
pub(super) fn arrival(opcode: ibv_wc_opcode, length: Option<u32>) -> Arrival {
    match opcode {
        IBV_WC_RECV_RDMA_WITH_IMM => Arrival::Elsewhere,
        _ => length.map_or(Arrival::Unknown, Arrival::Bytes),
    }
}

/// Tells the model, and a sanitizer, of a completion. Says which queue it is of, if that is known.
pub(super) fn complete(
    state: &mut State,
    cq: Handle,
    completion: Completion,
    arrival: impl FnOnce() -> Arrival,
) -> Option<Side> {
    let (model, recorder) = (&mut state.model, &mut state.recorder);
    let side = model.completed(recorder, cq, completion);
    tell_ledger(model, recorder, |ledger, call| {
        ledger.completed(call, (cq, completion), side, arrival());
        Ok(())
    });
    side
}

/// Software devices fill in all of a failed completion, and cards do not. So that a program which
/// goes by its opcode fails here too, that becomes one of the other queue.
fn scramble(wc: &mut ibv_wc, side: Side) {
    wc.opcode = match side {
        Side::Send => IBV_WC_RECV,
        Side::Receive => IBV_WC_SEND,
    };
}

pub(super) unsafe extern "C" fn poll_cq(cq: *mut ibv_cq, room: c_int, list: *mut ibv_wc) -> c_int {
    let poll = Poll::new(handle(cq));
    if !poll.is_allowed("ibv_poll_cq") {
        return -EINVAL;
    }
    // SAFETY: The verb's contract.
    let count = unsafe {
        let take = || provider!((*cq).context, ops.poll_cq(cq, room, list));
        match take() {
            0 if waits::polled_in_vain(cq) => take(),
            count => count,
        }
    };
    if count == 0 && room > 0 {
        poll.found_nothing();
        return 0;
    }
    state::tell(|state| {
        state
            .model
            .polled(&mut state.recorder, handle(cq), count < room);
        if count <= 0 {
            return Ok(());
        }
        state.hear_driver();
        // SAFETY: The provider has filled so many.
        for wc in unsafe { slice::from_raw_parts_mut(list, count as usize) } {
            let (qp, id, status) = (wc.qp_num, wc.wr_id, Status(wc.status));
            let failed = status != Status::SUCCESS;
            let side = if failed { Side::Send } else { side(wc.opcode) };
            let completion = Completion {
                qp,
                id,
                status,
                side,
            };
            match complete(state, handle(cq), completion, || {
                arrival(wc.opcode, Some(wc.byte_len))
            }) {
                Some(side) if failed => scramble(wc, side),
                _ => {}
            }
        }
        Ok(())
    });
    count
}

pub(super) unsafe extern "C" fn req_notify_cq(cq: *mut ibv_cq, solicited_only: c_int) -> c_int {
    let verb = "ibv_req_notify_cq";
    let allowed = state::note(|model, recorder| {
        let allowed = model.using(recorder, verb, handle(cq));
        model.arming(recorder, handle(cq), solicited_only != 0);
        allowed
    });
    if allowed == Some(false) {
        return EINVAL;
    }
    // SAFETY: The verb's contract.
    let result = unsafe { provider!((*cq).context, ops.req_notify_cq(cq, solicited_only)) };
    // The driver may now owe an event, which it raises at a poll.
    waits::stir();
    if result != 0 {
        refused(verb, None, Attempt::Other, failure(result));
    }
    result
}
