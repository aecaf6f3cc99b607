// SPDX-License-Identifier: GPL-2.0

//! The send queue as the requester sees it. In the checking mode, a watch stands between them.

use crate::{
    check::Watch,
    protocol::context::SendQueue,
    queue::{self, Destination, Request},
};
use kernel::sync::Arc;
use rdma::verbs::Sge;

pub(super) struct Sends {
    pub(super) queue: queue::SendQueue,
    pub(super) watch: Option<Arc<Watch>>,
}

impl Sends {
    #[cold]
    fn take_watched(
        &self,
        watch: &Watch,
        ahead: u32,
        room: &mut [Sge],
        ah: impl FnOnce(u32) -> Option<Destination>,
    ) -> Option<Request> {
        watch.admit(ahead, |ahead| self.queue.take(ahead, room, ah))
    }
}

impl SendQueue for Sends {
    fn capacity(&self) -> u32 {
        self.queue.capacity()
    }

    #[inline]
    fn stride(&self) -> usize {
        self.queue.stride()
    }

    #[inline]
    fn may_have(&self, ahead: u32) -> bool {
        self.watch.is_some() || self.queue.may_have(ahead)
    }

    #[inline]
    fn take(
        &mut self,
        ahead: u32,
        room: &mut [Sge],
        ah: impl FnOnce(u32) -> Option<Destination>,
    ) -> Option<Request> {
        match &self.watch {
            None => self.queue.take(ahead, room, ah),
            Some(watch) => self.take_watched(watch, ahead, room, ah),
        }
    }

    #[inline]
    fn release(&mut self) {
        match &self.watch {
            None => self.queue.release(),
            Some(watch) => (0..watch.finished()).for_each(|_| self.queue.release()),
        }
    }

    fn clear(&mut self) {
        self.queue.clear();
        if let Some(watch) = &self.watch {
            watch.cleared();
        }
    }
}
