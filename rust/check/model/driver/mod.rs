// SPDX-License-Identifier: GPL-2.0

//! The events that only a driver can give the model, and the rules that need them.
//!
//! A driver creates and destroys objects with the same events as the layer. Beyond those it sees
//! how far each request has come, the peer, and the memory itself: `work` keeps that for each
//! outstanding send request, and `order`, `contents` and `accesses` judge it. `process` has the
//! events of a process's queue pair, of which a driver sees no poll and no receive. `kernel` has
//! those of the kernel's own users, of which it sees everything.

mod accesses;
mod contents;
mod kernel;
mod order;
mod process;
mod work;

pub use accesses::Sighting;
pub use contents::Checksum;
pub use kernel::{Access, Direction, KernelSend, KeyWork, Release, Users};
pub use order::Peer;
pub use process::Connection;
pub use work::{Contents, Request};

use super::{Handle, Map, Queue};
use crate::rules::{self, Rule};

/// The rules that a driver applies to every queue pair. The model has others, which need events
/// that only the layer can give it, or which only add to what a process's layer finds.
pub static OF_ALL: &[&Rule] = &[
    &rules::ATOMIC_LENGTH,
    &rules::BUFFER_CHANGED,
    &rules::CQ_OVERRUN,
    &rules::DATAGRAM_LENGTH,
    &rules::EMPTY_SGE,
    &rules::INLINE_LENGTH,
    &rules::MISSING_FENCE,
    &rules::PATH_MTU,
    &rules::PEER_NOT_READY,
    &rules::PEER_REFUSED,
    &rules::QUEUE_FULL,
    &rules::QUEUE_RACE,
    &rules::RD_ATOMIC,
    &rules::RELEASED_IN_USE,
    &rules::SERVICE_LEVEL,
    &rules::SQ_DRAIN,
    &rules::SQ_OVERRUN,
    &rules::STALE_MR,
    &rules::WINDOW_LENGTH,
];

/// The layer's rules that a driver applies to kernel users, whose every call it sees.
pub static OF_LAYER: &[&Rule] = &[
    &rules::ATOMIC_ALIGNMENT,
    &rules::BAD_SGE,
    &rules::BUFFER_IN_USE,
    &rules::CQ_TOO_SMALL,
    &rules::EARLY_SEND,
    &rules::FAILED_COMPLETION,
    &rules::INLINE_SGES,
    &rules::NOT_DRAINED,
    &rules::REFUSED_CALL,
    &rules::RELEASED_EARLY,
    &rules::REPLY_FIRST,
];

/// The rules that only kernel users can break.
pub static OF_KERNEL: &[&Rule] = &[
    &rules::BUFFER_RELEASED,
    &rules::DMA_DIRECTION,
    &rules::KEY_LEFT_VALID,
    &rules::KEY_STILL_VALID,
    &rules::LIST_LEFT_OVER,
    &rules::PARTIAL_REGISTRATION,
    &rules::SGE_COUNT,
    &rules::SGE_LENGTH,
    &rules::UNMAPPED_SGE,
];

/// The driver's part of a [`Model`](super::Model). In the layer it stays empty.
#[derive(Default)]
pub(super) struct State {
    /// By queue pair.
    works: Map<Handle, work::Works>,
    /// The buffers of the latest READs and atomics that have not started.
    waiting_fills: Queue<order::WaitingFill>,
    kernel: kernel::Kernel,
}
