// SPDX-License-Identifier: GPL-2.0

//! How fast a reliable service sends.

use super::sequence::Sequence;
use kernel::prelude::*;

/// How many packets may be unacknowledged. More would only lengthen the queues on the way.
const WINDOW: u64 = 128;
/// An acknowledgement is asked for this often, so that the window opens before it is used up.
const ACK_INTERVAL: u64 = 64;

pub(super) struct Pace;

impl Pace {
    #[inline]
    pub(super) fn is_open(&self, sequence: &Sequence) -> bool {
        sequence.in_flight() < WINDOW
    }

    /// Whether the next packet must ask for an acknowledgement to keep the window moving.
    #[inline]
    pub(super) fn wants_ack(&self, sequence: &Sequence) -> bool {
        sequence.in_flight() + 1 >= WINDOW || sequence.unasked() + 1 >= ACK_INTERVAL
    }
}

#[kunit_tests(ferrule_pace)]
mod tests {
    use super::{
        super::sequence::{psn, Psns},
        *,
    };

    /// Sends 2,000 packets across the PSN wrap to a model of a responder, over a link that loses
    /// `loss` in 16 of the packets each way. Each must be taken once and in order.
    fn transfer(mut seed: u32, loss: u32) {
        let mut lost = || {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            seed >> 28 < loss
        };
        let mut window = Sequence::new(0xff_fc00);
        let Psns { first, end } = window.assign(2000);
        let (mut expected, mut rewinds) = (first, 0);
        while window.unacked() < end {
            let mut answer = None;
            while Pace.is_open(&window) && window.cursor() < end {
                let sequence = window.cursor();
                let ask = Pace.wants_ack(&window) || sequence + 1 == end;
                window.advance(sequence + 1, ask);
                assert!(window.in_flight() <= WINDOW);
                if !lost() {
                    expected += u64::from(psn(sequence) == psn(expected));
                    answer = (ask && !lost()).then(|| psn(expected).sub(1)).or(answer);
                }
            }
            // A closed window with no answer due would never open again.
            assert!(window.awaits_answer());
            match answer.and_then(|psn| window.locate(psn)) {
                Some(sequence) => _ = window.acknowledge(sequence + 1),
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
}
