// SPDX-License-Identifier: GPL-2.0

//! Where receive requests wait: in a process's ring, or in the driver's memory for a kernel user.

use crate::queue::{
    posted::{copy_prefix, Posted},
    ring::{Consumer, Ring},
    rules::{RecvRules, RecvWqe},
    Abi,
};
use kernel::prelude::*;
use protocol::queue::Receive;
use rdma::verbs::Sge;

/// What a receive queue needs of the place where its requests wait.
pub(super) trait Store {
    fn capacity(&self) -> u32;

    fn len(&self) -> u32;

    /// Takes the oldest request, if there is one, with its SGEs into `room`.
    fn take(&mut self, rules: RecvRules, room: &mut [Sge]) -> Option<Receive>;

    /// Moves the requests into the empty `new` and swaps the two, so that the caller can free the
    /// old memory with no lock held. If they do not fit, that is `EINVAL` and `self` is unchanged.
    fn move_to(&mut self, new: &mut Self) -> Result;

    /// Forgets every request.
    fn clear(&mut self);
}

/// A process's ring.
pub(super) struct UserRing {
    pub(super) abi: Abi,
    pub(super) ring: Consumer,
}

impl UserRing {
    pub(super) fn new(abi: Abi, entries: u32, max_sges: u32) -> Result<Self> {
        let size = abi.recv_header_size() + max_sges as usize * size_of::<Sge>();
        let ring = Consumer::new(Ring::new(entries, size)?);
        Ok(Self { abi, ring })
    }
}

impl Store for UserRing {
    fn capacity(&self) -> u32 {
        self.ring.ring().capacity()
    }

    #[inline]
    fn len(&self) -> u32 {
        self.ring.len()
    }

    #[inline]
    fn take(&mut self, rules: RecvRules, room: &mut [Sge]) -> Option<Receive> {
        let entry = self.ring.peek(0)?;
        let sges = entry.skip(self.abi.recv_header_size());
        let receive = rules.check(self.abi.read_recv(entry), room, |to| _ = sges.read(to));
        self.ring.release(1);
        Some(receive)
    }

    fn move_to(&mut self, new: &mut Self) -> Result {
        self.ring.move_to(new.ring.ring_mut()).map(drop)
    }

    fn clear(&mut self) {
        self.ring.release(self.ring.len());
    }
}

impl Posted<RecvWqe> {
    /// Adds a request, or fails with `EINVAL` if it has too many SGEs.
    pub(super) fn post(&mut self, id: u64, list: &[Sge]) -> Result {
        self.push(|room| {
            let room = room.get_mut(..list.len()).ok_or(EINVAL)?;
            // `copy_from_slice` is left out of line for 7.3, where objtool warns of it.
            for (to, from) in room.iter_mut().zip(list) {
                *to = *from;
            }
            let sges = list.len().try_into()?;
            Ok(RecvWqe { id, sges })
        })
    }
}

impl Store for Posted<RecvWqe> {
    fn capacity(&self) -> u32 {
        Posted::capacity(self)
    }

    fn len(&self) -> u32 {
        Posted::len(self)
    }

    fn take(&mut self, rules: RecvRules, room: &mut [Sge]) -> Option<Receive> {
        let (wqe, sges) = self.peek(0)?;
        let receive = rules.check(wqe, room, |to| _ = copy_prefix(to, sges.as_bytes()));
        self.pop();
        Some(receive)
    }

    fn move_to(&mut self, new: &mut Self) -> Result {
        for (wqe, room) in (0..).map_while(|ahead| self.peek(ahead)) {
            let list = room.get(..wqe.sges as usize).ok_or(EINVAL)?;
            new.post(wqe.id, list).or(Err(EINVAL))?;
        }
        core::mem::swap(self, new);
        Ok(())
    }

    fn clear(&mut self) {
        Posted::clear(self);
    }
}
