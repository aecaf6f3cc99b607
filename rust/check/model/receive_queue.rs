// SPDX-License-Identifier: GPL-2.0

//! What the model keeps of the outstanding receives of one queue pair or shared queue.

use super::{
    finding::report, store::Queue, Handle, Map, NewQp, Observer, Role, Sge, Stack, Subject,
};

/// How many of the latest requests a new receive is checked against for a shared buffer.
pub(super) const NEIGHBOURS: usize = 8;

/// An outstanding receive.
#[derive(Clone, Copy)]
pub(super) struct Receive {
    pub(super) id: u64,
    pub(super) stack: Stack,
    /// Its first SGE.
    pub(super) bytes: Option<Sge>,
    pub(super) length: u64,
    /// An SGE that had no known region.
    pub(super) keyless: Option<Sge>,
    /// Where its last SGE starts in the process's memory. Earlier SGEs are ignored, as they are
    /// often a buffer for headers that all receives share.
    pub(super) start: Option<u64>,
    /// Where that SGE ends.
    pub(super) end: u64,
}

pub(super) struct Receives {
    pub(super) context: Handle,
    pub(super) pd: Option<Handle>,
    /// The number of its queue pair, unless it is shared.
    pub(super) qp: Option<u32>,
    /// The CQ on which all of them complete, if there is just one.
    pub(super) cq: Option<Handle>,
    /// Whether it is shared, and a queue pair has been given it.
    pub(super) has_users: bool,
    pub(super) max_wr: u32,
    pub(super) max_sge: u32,
    pub(super) queue: Queue<Receive>,
    /// For each receive's `start`, the call stack that posted it.
    pub(super) starts: Map<u64, Stack>,
    /// While the queue is empty: the call stack that posted the last receive to complete, and the
    /// tick at which it completed.
    pub(super) last_used: Option<(Stack, u64)>,
    /// Whether a receive has ever been posted.
    pub(super) ever_posted: bool,
    /// The RDMA CM call that connected the queue pair before any receive was posted.
    pub(super) connected_bare: Option<Stack>,
}

impl Receives {
    pub(super) fn is_xrc(&self) -> bool {
        self.qp.is_none() && self.cq.is_some()
    }

    pub(super) fn new(context: Handle, pd: Option<Handle>, (max_wr, max_sge): (u32, u32)) -> Self {
        Self {
            context,
            pd,
            qp: None,
            cq: None,
            has_users: false,
            max_wr,
            max_sge,
            queue: Queue::default(),
            starts: Map::default(),
            last_used: None,
            ever_posted: false,
            connected_bare: None,
        }
    }

    pub(super) fn of_qp(qp: &NewQp) -> Self {
        let size = (qp.capacity.max_recv_wr, qp.capacity.max_recv_sge);
        Self {
            qp: Some(qp.number),
            cq: qp.recv_cq,
            ..Self::new(qp.context, qp.pd, size)
        }
    }

    /// The RDMA CM is about to connect a queue pair that takes these receives.
    pub(super) fn connecting(&mut self, observer: &mut dyn Observer) {
        if !self.ever_posted {
            self.connected_bare = Some(observer.stack());
        }
    }

    /// The call stack that posted the outstanding receive whose buffer starts at this address.
    pub(super) fn post_at(&self, start: u64) -> Option<Stack> {
        self.starts.get(start).copied()
    }

    pub(super) fn judge_overlap(&self, observer: &mut dyn Observer, new: &Receive, post: Subject) {
        let Some(start) = new.start else {
            return;
        };
        let overlaps = |old: &&Receive| old.start.is_some_and(|at| at < new.end && start < old.end);
        let neighbour = || self.queue.iter().rev().take(NEIGHBOURS).find(overlaps);
        if let Some(earlier) = self.post_at(start).or_else(|| Some(neighbour()?.stack)) {
            report!(
                observer,
                BUFFER_IN_USE,
                post.and(Role::Earlier, earlier),
                "its buffer overlaps that of another receive, whose completion has not been polled"
            );
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(super) fn position(&self, id: u64) -> Option<usize> {
        self.queue.iter().position(|receive| receive.id == id)
    }
}
