// SPDX-License-Identifier: GPL-2.0

//! The InfiniBand transport: what a queue pair does with its requests and its peer's.
//!
//! Work runs where it arises: in the doorbell, or in the softirq that received a packet. It runs in
//! turns, each under a lock with bottom halves off and each limited by a [`Budget`]. Workers take
//! only what is left over, timeouts, and queue pairs that a page fault has woken.
//!
//! Locks nest in this order:
//!
//! 1. a queue pair's requester
//! 2. one responder: its own or, on the local path, its peer's
//! 3. a receive queue
//! 4. a completion queue, the journal, an upcall, or whatever the memory subsystem takes

mod buffer;
mod create;
mod delay;
mod journal;
mod multicast;
mod port;
mod post;
mod qp;
mod requester;
mod responder;
mod state;

pub(crate) use create::Parts;
pub(crate) use port::{Handle, Port, Workers};
pub(crate) use qp::Qp;

use crate::limits::MAX_HOLD;
use kernel::sync::Arc;
use rdma::base::sync::Bh;

/// Where a step of the transport runs: on a queue pair, with bottom halves off.
#[derive(Clone, Copy)]
struct Cx<'a> {
    bh: &'a Bh,
    qp: &'a Arc<Qp>,
}

impl<'a> Cx<'a> {
    #[inline]
    fn port(&self) -> &'a Port {
        &self.qp.port
    }
}

/// What one turn may still do, in bytes.
struct Budget(u32);

impl Budget {
    /// What the smallest packet or request costs, so that a turn handles 64 at most.
    const LEAST: u32 = MAX_HOLD / 64;
    /// How many turns a doorbell or a worker takes before it hands over to a (new) worker.
    const TURNS: u32 = 16;

    fn new() -> Self {
        Self(MAX_HOLD)
    }

    #[inline]
    fn spend(&mut self, bytes: u32) {
        self.0 = self.0.saturating_sub(bytes.max(Self::LEAST));
    }

    #[inline]
    fn is_spent(&self) -> bool {
        self.0 == 0
    }

    /// How a turn that stopped with this much left has ended.
    #[inline]
    fn turn(&self) -> Turn {
        match self.is_spent() {
            true => Turn::More,
            false => Turn::Idle,
        }
    }

    /// Whether the next packet is the turn's last.
    #[inline]
    fn is_last(&self) -> bool {
        self.0 <= Self::LEAST
    }
}

/// How a turn ended.
#[derive(Clone, Copy, PartialEq)]
#[must_use]
enum Turn {
    /// Nothing more can be done until a request, a packet, a timer or a fault's end arrives.
    Idle,
    /// The budget ran out.
    More,
}
