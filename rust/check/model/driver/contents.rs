// SPDX-License-Identifier: GPL-2.0

//! A buffer belongs to the device from the post of its request.
//!
//! The driver sums it at the post, and again just before the request starts. Nothing can have told
//! the program by then that the device is done with it. A later comparison would also accuse
//! programs that reuse a buffer once the peer has answered, which does no harm on a card.

use super::work::{Contents, Stage};
use crate::model::{finding::report, Handle, Model, Observer, Sge};

/// The most bytes of one queue pair that wait to be summed again.
const MAX_SUMMED: u64 = 256 << 20;

/// A checksum that does not depend on how its bytes are cut into runs.
pub struct Checksum {
    value: u64,
    block: [u8; 256],
    /// How many bytes of `block` are new.
    filled: usize,
}

impl Default for Checksum {
    fn default() -> Self {
        Self {
            value: 0,
            block: [0; 256],
            filled: 0,
        }
    }
}

impl Checksum {
    /// Adds the bytes that `read` puts at the start of the room that it is given. It returns their
    /// number, and so does this.
    pub fn add(&mut self, read: impl FnOnce(&mut [u8]) -> usize) -> usize {
        let room = self.block.get_mut(self.filled..).unwrap_or_default();
        let count = read(room).min(room.len());
        self.filled += count;
        if self.filled == self.block.len() {
            self.finish();
        }
        count
    }

    /// The sum so far. Every step can be undone, so a change to any one word changes it.
    pub fn finish(&mut self) -> u64 {
        for word in self.block.chunks_exact(8) {
            let word = word.try_into().map_or(0, u64::from_ne_bytes);
            self.value = (self.value ^ word)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(29);
        }
        self.filled = 0;
        self.value
    }
}

impl Model {
    /// Copies the bytes that a request uses into `room`, and returns that part of it.
    fn copy_sges<'a>(&self, handle: Handle, number: u64, room: &'a mut [Sge]) -> Option<&'a [Sge]> {
        let pieces = &self.driver.works.get(handle)?.get(number)?.pieces;
        for (to, piece) in room.iter_mut().zip(pieces.iter()) {
            *to = piece.sge;
        }
        room.get(..pieces.len())
    }

    /// Whether a request that has just been posted is to be summed.
    fn wants_sum(&self, handle: Handle, number: u64) -> Option<()> {
        let works = self.driver.works.get(handle)?;
        let work = works.get(number)?;
        // An earlier READ or atomic may yet fill this buffer, which behind a fence is no mistake.
        let settled = works.filling == u32::from(work.opcode.fills());
        let has_room = works.summed + work.length() <= MAX_SUMMED;
        (settled && has_room && !work.pieces.is_empty() && self.qps.get(handle)?.is_working())
            .then_some(())
    }

    /// The bytes of a request that has just been posted, if [`Model::summed`] is to get their sum.
    pub fn bytes_to_sum<'a>(
        &self,
        handle: Handle,
        number: u64,
        room: &'a mut [Sge],
    ) -> Option<&'a [Sge]> {
        self.wants_sum(handle, number)?;
        self.copy_sges(handle, number, room)
    }

    /// Both of those in one, for a driver that can `sum` the bytes under the model's lock.
    pub fn sum_at_post(
        &mut self,
        handle: Handle,
        number: u64,
        sum: impl FnOnce() -> Option<Contents>,
    ) -> Option<()> {
        self.wants_sum(handle, number)?;
        self.summed(handle, number, sum()?)
    }

    /// A request's buffers had these `contents` at its post.
    pub fn summed(&mut self, handle: Handle, number: u64, contents: Contents) -> Option<()> {
        let works = self.driver.works.get_mut(handle)?;
        let work = works.get_mut(number)?;
        if work.stage == Stage::Waiting && work.contents.replace(contents).is_none() {
            let length = work.length();
            works.summed += length;
        }
        Some(())
    }

    /// The bytes of a request that is about to start, its `wr_id`, and whether [`Model::starting`]
    /// is to get their sum.
    pub fn bytes_to_start<'a>(
        &self,
        handle: Handle,
        number: u64,
        room: &'a mut [Sge],
    ) -> Option<(&'a [Sge], u64, bool)> {
        let work = self.driver.works.get(handle)?.get(number)?;
        let sges = self.copy_sges(handle, number, room)?;
        Some((sges, work.id, work.contents.is_some()))
    }

    /// The device starts a request, whose buffers have these contents `now`, if they were summed.
    pub fn starting(
        &mut self,
        observer: &mut dyn Observer,
        handle: Handle,
        number: u64,
        now: Option<Contents>,
    ) -> Option<()> {
        let (qp, works) = (self.qps.get(handle)?, self.driver.works.get(handle)?);
        let work = works.get(number)?;
        if let (Some(before), Some(now), true) = (work.contents, now, qp.is_working()) {
            let fills = work.opcode.fills();
            // Queue pairs often share one buffer for the results that nobody wants.
            let excused = fills && before.stores_before != now.stores_after;
            if before.sum != now.sum && !excused {
                let verb = if fills { "filled" } else { "read" };
                report!(
                    observer,
                    BUFFER_CHANGED,
                    work.subject(qp.subject(), None),
                    "a buffer changed after the post, before the device had {verb} it"
                );
            }
        }
        self.advance(handle, number, Stage::Started)
    }
}
