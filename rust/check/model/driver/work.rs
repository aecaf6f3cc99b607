// SPDX-License-Identifier: GPL-2.0

//! What a driver knows of each outstanding send request, beyond what its post has shown the model.
//!
//! A driver names a request by its number, which counts the posts of its queue pair from 0.

use crate::model::{
    Extent, Handle, Model, NewQp, Observer, Opcode, QpState, Queue, Result, Role, Send, Sge, Stack,
    Subject,
};

/// A send request as a driver sees it.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// What the layer would see too.
    pub send: Send<'a>,
    /// The peer's bytes that it reads or changes, under their remote key.
    pub remote: Option<Sge>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// The device has not looked at its bytes, so nothing can have told the program that it is done.
    Waiting,
    Started,
    /// The device is done with it. The program may not know that yet.
    Ended,
}

/// The bytes of one SGE that a request really uses.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub(super) sge: Sge,
    /// Where they are, if their region says so.
    place: Option<Extent>,
    /// Whether they are a null region's, which no two requests share.
    null: bool,
}

/// The bytes of `a` that `b` names too, if both have one key.
pub(super) fn overlap(a: Sge, b: Sge) -> Option<Sge> {
    let extent = |sge: Sge| Extent::new(sge.address, sge.length.into());
    let both = extent(a).overlap(extent(b))?;
    (a.key == b.key).then_some(Sge {
        address: both.start,
        length: both.length() as u32,
        key: a.key,
    })
}

impl Piece {
    /// The bytes of this piece that `other` has too, under any key.
    pub(super) fn overlap(&self, other: &Self) -> Option<Sge> {
        if self.null || other.null {
            return None;
        }
        let (Some(own), Some(others)) = (self.place, other.place) else {
            return overlap(self.sge, other.sge);
        };
        let both = own.overlap(others)?;
        Some(Sge {
            address: self.sge.address.wrapping_add(both.start - own.start),
            length: both.length() as u32,
            key: self.sge.key,
        })
    }
}

/// A request's buffers at one time.
#[derive(Clone, Copy)]
pub struct Contents {
    /// Their [`Checksum`](super::Checksum).
    pub sum: u64,
    /// A count that moves whenever another queue pair writes to the buffer of a work request,
    /// as it was before they were summed.
    pub stores_before: u64,
    /// That count afterwards.
    pub stores_after: u64,
}

pub(super) struct Work {
    pub(super) number: u64,
    pub(super) id: u64,
    pub(super) stack: Stack,
    pub(super) opcode: Opcode,
    pub(super) fence: bool,
    pub(super) stage: Stage,
    /// None if its data is inline.
    pub(super) pieces: Queue<Piece>,
    pub(super) remote: Option<Sge>,
    /// Its buffers as they were at the post, until it starts.
    pub(super) contents: Option<Contents>,
}

impl Work {
    pub(super) fn length(&self) -> u64 {
        let lengths = self.pieces.iter().map(|piece| u64::from(piece.sge.length));
        lengths.sum()
    }

    /// The request as a finding names it, with `bytes` or else its first.
    pub(super) fn subject(&self, qp: Subject, bytes: Option<Sge>) -> Subject {
        let first = self.pieces.front().map(|piece| piece.sge);
        qp.request(self.id, bytes.or(first))
            .and(Role::Posted, self.stack)
    }
}

/// One for each request that the model takes for outstanding on a queue pair, in the same order.
#[derive(Default)]
pub(super) struct Works {
    pub(super) queue: Queue<Work>,
    /// The number of the next post.
    pub(super) next: u64,
    /// The number of the first that may not have ended.
    unended: u64,
    /// How many are READs or atomics that have not ended.
    pub(super) filling: u32,
    /// The number of the latest READ or atomic.
    pub(super) latest_fill: Option<u64>,
    /// How many bytes those with `contents` have.
    pub(super) summed: u64,
}

impl Works {
    pub(super) fn index(&self, number: u64) -> Option<usize> {
        let index = usize::try_from(number.checked_sub(self.queue.front()?.number)?).ok()?;
        (self.queue.get(index)?.number == number).then_some(index)
    }

    pub(super) fn get(&self, number: u64) -> Option<&Work> {
        self.queue.get(self.index(number)?)
    }

    pub(super) fn get_mut(&mut self, number: u64) -> Option<&mut Work> {
        self.queue.get_mut(self.index(number)?)
    }
}

impl Model {
    /// A driver has created a queue pair, whose CQs the model knows.
    pub fn created_on_device(
        &mut self,
        observer: &mut dyn Observer,
        handle: Handle,
        new: NewQp,
    ) -> Result {
        self.created_qp(observer, handle, new)?;
        if let Some(qp) = self.qps.get_mut(handle) {
            qp.state = Some(QpState::Reset);
        }
        self.driver.works.insert(handle, Works::default())
    }

    /// Whether a queue pair has as many outstanding send requests as it was granted.
    pub(super) fn is_full(&self, handle: Handle) -> bool {
        self.qps.get(handle).is_some_and(|qp| {
            let depth = qp.new.capacity.max_send_wr.max(1) as usize;
            qp.is_working() && qp.sends.queue.len() >= depth
        })
    }

    /// Gives `request` to the model as the layer would, and adds its [`Work`]. Returns its number.
    pub(super) fn add_work(
        &mut self,
        observer: &mut dyn Observer,
        handle: Handle,
        request: &Request<'_>,
    ) -> Result<Option<u64>> {
        let send = &request.send;
        self.posting_send(observer, handle, send)?;
        let (Some(qp), Some(works)) = (self.qps.get(handle), self.driver.works.get_mut(handle))
        else {
            return Ok(None);
        };
        let mut pieces = Queue::default();
        let mut left = match send.opcode {
            Opcode::Atomic => 8,
            Opcode::Read => u64::MAX,
            Opcode::Send | Opcode::Write if !send.inline => u64::MAX,
            _ => 0,
        };
        for sge in send.sges {
            let length = left.min(sge.length.into());
            left -= length;
            if length != 0 {
                let region = self.regions.find(qp.new.context, sge.key);
                let start = region.and_then(|(_, region)| region.locate(*sge));
                let place = start.map(|start| Extent::new(start, length));
                let length = length as u32;
                let sge = Sge { length, ..*sge };
                let null = region.is_some_and(|(region, _)| self.regions.is_null(region));
                pieces.push(Piece { sge, place, null })?;
            }
        }
        let number = works.next;
        works.next += 1;
        if send.opcode.fills() {
            works.filling += 1;
            works.latest_fill = Some(number);
        }
        works.queue.push(Work {
            number,
            id: send.id,
            stack: observer.stack(),
            opcode: send.opcode,
            fence: send.fence,
            stage: Stage::Waiting,
            pieces,
            remote: request.remote,
            contents: None,
        })?;
        self.drop_settled_works(handle);
        Ok(Some(number))
    }

    /// Moves a request on to `stage`, unless it is there or beyond.
    pub(super) fn advance(&mut self, handle: Handle, number: u64, stage: Stage) -> Option<()> {
        let works = self.driver.works.get_mut(handle)?;
        let work = works.get_mut(number)?;
        let (was, fills) = (work.stage, work.opcode.fills());
        if was == Stage::Ended || was == stage {
            return None;
        }
        work.stage = stage;
        if work.contents.take().is_some() {
            let length = work.length();
            works.summed = works.summed.saturating_sub(length);
        }
        if fills && stage == Stage::Ended {
            works.filling = works.filling.saturating_sub(1);
        }
        if fills && was == Stage::Waiting {
            (self.driver.waiting_fills).retain(|fill| (fill.qp, fill.number) != (handle, number));
        }
        Some(())
    }

    /// The device is done with the first `count` requests of a queue pair, or is flushing them.
    pub fn ended(&mut self, handle: Handle, count: u64) -> Option<()> {
        let works = self.driver.works.get_mut(handle)?;
        let numbers = works.unended.max(works.queue.front()?.number)..count.min(works.next);
        works.unended = works.unended.max(numbers.end);
        for number in numbers {
            self.advance(handle, number, Stage::Ended);
        }
        Some(())
    }

    /// Takes the [`Work`] at `index` of a queue pair away, with all that refers to it.
    pub(super) fn drop_work(&mut self, handle: Handle, index: usize) -> Option<()> {
        let number = self.driver.works.get(handle)?.queue.get(index)?.number;
        self.advance(handle, number, Stage::Ended);
        let work = self.driver.works.get_mut(handle)?.queue.remove(index)?;
        self.driver.kernel.release_send(handle, &work);
        Some(())
    }

    /// Drops the oldest works, for as many requests as the model no longer takes for outstanding.
    /// A device completes a queue's requests in order.
    pub(super) fn drop_settled_works(&mut self, handle: Handle) {
        let outstanding = self.qps.get(handle).map_or(0, |qp| qp.sends.queue.len());
        let known = (self.driver.works.get(handle)).map_or(0, |works| works.queue.len());
        for _ in outstanding..known {
            self.drop_work(handle, 0);
        }
    }

    /// A queue pair has forgotten its send requests. The next one will have the number `next`.
    pub fn cleared_on_device(&mut self, handle: Handle, next: u64) {
        while self.take_send(handle, 0).is_some() {}
        self.drop_settled_works(handle);
        if let Some(works) = self.driver.works.get_mut(handle) {
            (works.next, works.unended) = (next, next);
        }
    }

    /// As [`Model::forget`], for an object that may be a queue pair of a driver's.
    pub fn forget_on_device(&mut self, handle: Handle) {
        self.forget(handle);
        self.drop_settled_works(handle);
        self.driver.works.remove(handle);
    }
}
