// SPDX-License-Identifier: GPL-2.0

//! The transport's times, in nanoseconds.

use kernel::prelude::*;
use rdma::verbs::QpSettings;

const MICROSECOND: u64 = 1000;
const MILLISECOND: u64 = 1000 * MICROSECOND;

/// How long a parked responder keeps packets before it gives up on them.
pub(super) const PATIENCE: u64 = 500 * MILLISECOND;

/// A parked responder also gives up when its packet has come again this often, so that the peer
/// spends RNR retries and not its other ones.
pub(super) const MAX_REPEATS: u8 = 3;

/// How long a parked responder keeps packets, going by its own `settings` for its peer's.
///
/// A peer with endless RNR retries and hardly any others must get its RNR NAK before it times out.
pub(super) fn patience(settings: &QpSettings) -> u64 {
    match settings.rnr_retry == 7 && settings.retry_cnt <= MAX_REPEATS {
        true => PATIENCE.min(ack_timeout(settings.timeout, 0) / 2),
        false => PATIENCE,
    }
}

/// How long a sender that has run out of memory or of socket space waits.
pub(super) const CONGESTION: u64 = 200 * MICROSECOND;

/// The wait for an acknowledgement that `timeout` encodes (IBA 9.7.6.1.3); zero means for ever.
///
/// A CPU can be away for longer than a card, so this is never under 8 ms, and it grows with the
/// `retries` spent. It stops at three periods, since the timer may add one and four are allowed.
pub(super) fn ack_timeout(timeout: u8, retries: u8) -> u64 {
    match timeout {
        0 => u64::MAX,
        _ => (4096 << timeout.clamp(11, 31)) * (1 + u64::from(retries.min(2))),
    }
}

/// The wait that an RNR NAK's timer field encodes (IBA 9.7.5.2.8).
///
/// From code 2 on, the waits are 20 us and 30 us, doubled at every second code.
pub(super) fn rnr(code: u8) -> u64 {
    match code & 31 {
        0 => 655_360 * MICROSECOND,
        1 => 10 * MICROSECOND,
        code => ((20 + 10 * u64::from(code & 1)) * MICROSECOND) << (code / 2 - 1),
    }
}

/// The timer field for the RNR NAK that follows `sent` others for one page fault.
///
/// The waits double from 41 ms to 655 ms, so a long fault costs few retries and few packets.
pub(super) fn fault_rnr_code(sent: u8) -> u8 {
    match sent {
        0..4 => 24 + 2 * sent,
        _ => 0,
    }
}

#[kunit_tests(ferrule_delay)]
mod tests {
    use super::*;

    #[test]
    fn rnr_waits_are_the_specified_ones() {
        for (code, micros) in [
            (1, 10),
            (2, 20),
            (3, 30),
            (12, 640),
            (13, 960),
            (31, 491_520),
        ] {
            assert_eq!(rnr(code), micros * MICROSECOND);
        }
    }

    #[test]
    fn fault_waits_double_up_to_the_longest() {
        for sent in 0..4 {
            assert_eq!(rnr(fault_rnr_code(sent + 1)), 2 * rnr(fault_rnr_code(sent)));
        }
        assert_eq!(rnr(fault_rnr_code(u8::MAX)), rnr(0));
    }

    #[test]
    fn ack_timeouts_have_a_floor() {
        assert_eq!(ack_timeout(14, 0), 67_108_864);
        assert_eq!(ack_timeout(1, 0), ack_timeout(11, 0));
    }

    #[test]
    fn ack_timeouts_grow_to_three_periods() {
        for (retries, periods) in [(1, 2), (2, 3), (u8::MAX, 3)] {
            assert_eq!(ack_timeout(31, retries), periods * ack_timeout(31, 0));
            assert_eq!(ack_timeout(0, retries), u64::MAX);
        }
    }
}
