// SPDX-License-Identifier: GPL-2.0

//! The requester's sequence numbers and retry counts (IBA 9.7.6). Pure logic.
//!
//! Sequence numbers are 64 bits here, so that they compare as integers; a PSN is the low 24.

use crate::wire::Psn;
use kernel::prelude::*;

/// How many packets may be unacknowledged. More would only lengthen the queues on the way.
const SIZE: u64 = 128;
/// An acknowledgement is asked for this often, so that the window opens before it is used up.
const ACK_INTERVAL: u64 = 64;
/// The RNR retry count that means for ever.
const FOR_EVER: u8 = 7;

/// `unacked <= cursor <= sent <= assigned`, and `asked <= cursor`.
#[derive(Default)]
pub(super) struct Window {
    /// The oldest packet that is not acknowledged.
    unacked: u64,
    /// The next packet to send. It goes back for a retransmission.
    cursor: u64,
    /// The first packet that was never sent.
    sent: u64,
    /// The first packet of the next request to start.
    assigned: u64,
    /// The packet after the latest that the responder must answer.
    asked: u64,
    /// The retries spent since the last progress.
    retries: u8,
    rnr_retries: u8,
    /// Whether the cursor went back and no progress came of it yet. Until then further signs of
    /// loss are echoes of the same loss.
    recovering: bool,
}

pub(super) fn psn(sequence: u64) -> Psn {
    Psn::new(sequence as u32)
}

impl Window {
    /// An empty window that starts at `first`.
    pub(super) fn new(first: u64) -> Self {
        Self {
            unacked: first,
            cursor: first,
            sent: first,
            assigned: first,
            asked: first,
            ..Self::default()
        }
    }

    pub(super) fn unacked(&self) -> u64 {
        self.unacked
    }

    pub(super) fn cursor(&self) -> u64 {
        self.cursor
    }

    pub(super) fn assigned(&self) -> u64 {
        self.assigned
    }

    /// Gives a request its sequence numbers, and returns the first and the one past the last.
    pub(super) fn assign(&mut self, packets: u32) -> (u64, u64) {
        let first = self.assigned;
        self.assigned = first.wrapping_add(packets.into());
        (first, self.assigned)
    }

    fn in_flight(&self) -> u64 {
        self.cursor.wrapping_sub(self.unacked)
    }

    pub(super) fn is_open(&self) -> bool {
        self.in_flight() < SIZE
    }

    /// Whether the next packet must ask for an acknowledgement to keep the window moving.
    pub(super) fn wants_ack(&self) -> bool {
        self.in_flight() + 1 >= SIZE || self.cursor.wrapping_sub(self.asked) + 1 >= ACK_INTERVAL
    }

    /// Records that the packets before `end` were sent, and whether the last must be answered.
    pub(super) fn advance(&mut self, end: u64, answered: bool) {
        self.cursor = end;
        self.sent = self.sent.max(end);
        if answered {
            self.asked = end;
        }
    }

    /// Whether an answer is on its way, unless something was lost.
    pub(super) fn awaits_answer(&self) -> bool {
        self.asked > self.unacked
    }

    /// The sequence number of an answer's PSN, unless that is old or was never sent.
    pub(super) fn locate(&self, answer: Psn) -> Option<u64> {
        let ahead = answer.since(psn(self.unacked));
        Some(self.unacked.wrapping_add(ahead.into())).filter(|sequence| *sequence < self.sent)
    }

    /// Records that the packets before `end` have arrived.
    pub(super) fn acknowledge(&mut self, end: u64) {
        if end > self.unacked {
            self.unacked = end;
            self.cursor = self.cursor.max(end);
            self.sent = self.sent.max(end);
            self.progressed();
        }
    }

    /// Restores the retry counts.
    pub(super) fn progressed(&mut self) {
        (self.retries, self.rnr_retries, self.recovering) = (0, 0, false);
    }

    pub(super) fn is_recovering(&self) -> bool {
        self.recovering
    }

    /// Goes back to the oldest packet that is not acknowledged.
    pub(super) fn rewind(&mut self) {
        (self.cursor, self.asked, self.recovering) = (self.unacked, self.unacked, true);
    }

    /// Spends a retry on a timeout, if `allowed` leaves one.
    pub(super) fn retry(&mut self, allowed: u8) -> bool {
        self.retries = self.retries.saturating_add(1);
        self.retries <= allowed
    }

    /// Spends a retry on an RNR NAK, if `allowed` leaves one. The NAK shows that the peer is there.
    pub(super) fn retry_rnr(&mut self, allowed: u8) -> bool {
        (self.retries, self.rnr_retries) = (0, self.rnr_retries.saturating_add(1));
        allowed == FOR_EVER || self.rnr_retries <= allowed
    }

    /// How many timeouts there were since the last progress.
    pub(super) fn retries(&self) -> u8 {
        self.retries
    }

    /// How many RNR NAKs came since the last progress.
    pub(super) fn rnr_retries(&self) -> u8 {
        self.rnr_retries
    }
}

#[kunit_tests(ferrule_window)]
mod tests {
    use super::*;

    /// Sends 2,000 packets across the PSN wrap to a model of a responder, over a link that loses
    /// `loss` in 16 of the packets each way. Each must be taken once and in order.
    fn transfer(mut seed: u32, loss: u32) {
        let mut lost = || {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            seed >> 28 < loss
        };
        let mut window = Window::new(0xff_fc00);
        let (first, end) = window.assign(2000);
        let (mut expected, mut rewinds) = (first, 0);
        while window.unacked() < end {
            let mut answer = None;
            while window.is_open() && window.cursor() < end {
                let sequence = window.cursor();
                let ask = window.wants_ack() || sequence + 1 == end;
                window.advance(sequence + 1, ask);
                assert!(window.in_flight() <= SIZE);
                if !lost() {
                    expected += u64::from(psn(sequence) == psn(expected));
                    answer = (ask && !lost()).then(|| psn(expected).sub(1)).or(answer);
                }
            }
            // A closed window with no answer due would never open again.
            assert!(window.awaits_answer());
            match answer.and_then(|psn| window.locate(psn)) {
                Some(sequence) => window.acknowledge(sequence + 1),
                None => {
                    window.rewind();
                    rewinds += 1;
                }
            }
            assert!(window.unacked() <= expected);
        }
        assert_eq!(expected, end);
        assert_eq!(rewinds == 0, loss == 0);
    }

    #[test]
    fn delivers_over_a_lossy_link() {
        for seed in 0..12 {
            transfer(seed, seed % 4);
        }
    }

    #[test]
    fn ignores_answers_outside_the_window() {
        let mut window = Window::new(0xff_fffe);
        window.advance(0x100_0002, true);
        assert_eq!(window.locate(Psn::new(1)), Some(0x100_0001));
        assert_eq!(window.locate(Psn::new(2)), None);
        assert_eq!(window.locate(Psn::new(0xff_fffd)), None);
    }

    #[test]
    fn counts_retries_from_the_last_progress() {
        let mut window = Window::new(0);
        assert!(window.retry(1) && !window.retry(1));
        window.acknowledge(1);
        assert!(window.retry(1) && !window.retry_rnr(0));
        assert!((0..300).all(|_| window.retry_rnr(FOR_EVER)));
    }
}
