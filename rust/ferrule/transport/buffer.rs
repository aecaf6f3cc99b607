// SPDX-License-Identifier: GPL-2.0

//! Moving bytes to, from and between scatter/gather lists.
//!
//! All of the transport's access to memory is here, and goes through [`Memory::hold`]. No hold
//! outlives the call that took it.
//!
//! [`Memory::hold`]: crate::memory::Memory::hold

use super::{journal::Cause, Cx};
use crate::{
    counters::Counter,
    ids::{Iova, Key},
    limits::MAX_HOLD,
    memory::{Accessor, Denied, Fault, Hold, Need, Range},
    wire::Writer,
};
use rdma::{base::Span, verbs::Sge};

/// Why bytes could not be moved.
pub(super) enum Stop {
    /// A page is being faulted in, and the queue pair will be woken.
    Parked,
    Failed(Cause),
}

const BEYOND: Stop = Stop::Failed(Cause::Rule("the access lies beyond its buffer"));

/// The fault that a queue pair is waiting for, and the place that it is for.
#[derive(Default)]
pub(super) struct Gate(Option<(Key, Iova, Fault)>);

impl Gate {
    pub(super) fn is_waiting(&self) -> bool {
        matches!(&self.0, Some((.., fault)) if fault.outcome().is_none())
    }

    pub(super) fn clear(&mut self) {
        self.0 = None;
    }
}

/// Memory that a list of SGEs names.
#[derive(Clone, Copy)]
pub(super) struct Buffer<'a> {
    pub(super) who: &'a Accessor,
    pub(super) sges: &'a [Sge],
    pub(super) need: Need,
    /// How much of it is known to be wanted. Only that much is checked, or worth faulting in.
    pub(super) wanted: u32,
}

impl Buffer<'_> {
    /// The wanted parts of the SGEs, from `offset` on.
    #[inline]
    fn ranges(&self, offset: u32) -> impl Iterator<Item = Range> + '_ {
        let (mut skip, mut left) = (offset, self.wanted.saturating_sub(offset));
        self.sges.iter().filter_map(move |sge| {
            let skipped = skip.min(sge.len);
            let len = (sge.len - skipped).min(left);
            (skip, left) = (skip - skipped, left - len);
            (len != 0).then_some(Range {
                key: Key(sge.key),
                iova: Iova(sge.addr.wrapping_add(skipped.into())),
                len,
            })
        })
    }

    /// Checks all that is wanted from `offset` on, so that a bad SGE is found before a byte moves.
    #[inline]
    pub(super) fn check(&self, cx: Cx<'_>, offset: u32) -> Result<(), Cause> {
        let memory = &cx.port().memory;
        self.ranges(offset)
            .try_for_each(|range| memory.check(cx.bh, self.who, range, self.need))
            .map_err(Cause::Refused)
    }

    /// Holds between one and `max` bytes from `offset` on. A fault wakes the queue pair of `cx`.
    #[inline]
    pub(super) fn hold<'c>(
        &self,
        cx: Cx<'c>,
        gate: &mut Gate,
        offset: u32,
        max: u32,
    ) -> Result<Hold<'c>, Stop> {
        let range = self.ranges(offset).next().ok_or(BEYOND)?;
        let mut earlier = None;
        if let Some((key, iova, fault)) = &gate.0 {
            if (*key, *iova) == (range.key, range.iova) {
                earlier = Some(fault.outcome().ok_or(Stop::Parked)?);
                gate.clear();
            }
        }
        let port = cx.port();
        let max = max.min(MAX_HOLD);
        match port.memory.hold(cx.bh, self.who, range, self.need, max) {
            Ok(hold) => Ok(hold),
            Err(Denied::Refused(refusal)) => Err(Stop::Failed(Cause::Refused(refusal))),
            Err(Denied::Fault(fault)) => {
                if let Some(Err(refusal)) = earlier {
                    return Err(Stop::Failed(Cause::Refused(refusal)));
                }
                port.counters.inc(Counter::QpParks);
                fault.watch(cx.qp.clone());
                gate.0 = Some((range.key, range.iova, fault));
                Err(Stop::Parked)
            }
        }
    }

    /// Passes the `len` bytes from `offset` on to `visit`, in order, and adds them to `done`.
    #[inline]
    fn walk(
        &self,
        cx: Cx<'_>,
        gate: &mut Gate,
        (offset, len): (u32, u32),
        done: &mut u32,
        mut visit: impl FnMut(Span<'_>),
    ) -> Result<(), Stop> {
        while *done < len {
            let hold = self.hold(cx, gate, offset.saturating_add(*done), len - *done)?;
            let mut at = 0;
            while at < hold.len() {
                let span = run(&hold, at)?;
                at += span.len() as u32;
                visit(span);
            }
            *done += at;
        }
        Ok(())
    }

    /// Stores `bytes` at `offset`.
    #[inline]
    pub(super) fn write(
        &self,
        cx: Cx<'_>,
        gate: &mut Gate,
        offset: u32,
        bytes: &[u8],
    ) -> Result<(), Stop> {
        self.store(cx, gate, offset, bytes, &mut 0)
    }

    #[inline]
    fn store(
        &self,
        cx: Cx<'_>,
        gate: &mut Gate,
        offset: u32,
        mut bytes: &[u8],
        done: &mut u32,
    ) -> Result<(), Stop> {
        self.walk(cx, gate, (offset, bytes.len() as u32), done, |span| {
            bytes = bytes.get(span.write_in_order(bytes)..).unwrap_or_default();
        })
    }
}

/// The contiguous run at `offset` of a hold: at least a byte, and none past the hold.
#[inline]
fn run<'h>(hold: &'h Hold<'_>, offset: u32) -> Result<Span<'h>, Stop> {
    let span = hold.span(offset).filter(|span| !span.is_empty());
    let left = hold.len().saturating_sub(offset);
    Ok(span.ok_or(BEYOND)?.take(left as usize))
}

/// Where bytes come from.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Bytes(&'a [u8]),
    Memory(Buffer<'a>),
}

/// Which end of a copy stopped it.
pub(super) enum End {
    Source(Stop),
    Target(Stop),
}

fn part(bytes: &[u8], offset: u32, len: u32) -> Result<&[u8], Stop> {
    let rest = bytes.get(offset as usize..);
    rest.and_then(|rest| rest.get(..len as usize)).ok_or(BEYOND)
}

impl Source<'_> {
    /// Makes `len` bytes from `offset` on the payload of a packet.
    #[inline]
    pub(super) fn send(
        &self,
        cx: Cx<'_>,
        gate: &mut Gate,
        (offset, len): (u32, u32),
        packet: &mut Writer<'_, '_>,
    ) -> Result<(), Stop> {
        match self {
            Self::Bytes(bytes) => part(bytes, offset, len).map(|bytes| packet.put(bytes)),
            Self::Memory(buffer) => buffer.walk(cx, gate, (offset, len), &mut 0, |span| {
                packet.put_span(&span)
            }),
        }
    }

    /// Fills `to` with the first bytes.
    pub(super) fn read(&self, cx: Cx<'_>, gate: &mut Gate, to: &mut [u8]) -> Result<(), Stop> {
        let (len, mut at) = (to.len() as u32, 0);
        match self {
            Self::Bytes(bytes) => part(bytes, 0, len).map(|bytes| to.copy_from_slice(bytes)),
            Self::Memory(buffer) => buffer.walk(cx, gate, (0, len), &mut 0, |span| {
                at += span.read(to.get_mut(at..).unwrap_or_default());
            }),
        }
    }

    /// Copies `len` bytes from `offset` on straight to `at` in `to`, and counts them in `done`,
    /// which starts at zero.
    ///
    /// If the second hold cannot be had the first is dropped, so a fault on one side never waits
    /// for the other.
    #[inline]
    pub(super) fn copy(
        &self,
        cx: Cx<'_>,
        gate: &mut Gate,
        (offset, len): (u32, u32),
        (to, at): (&Buffer<'_>, u32),
        done: &mut u32,
    ) -> Result<(), End> {
        let from = match self {
            Self::Memory(buffer) => buffer,
            Self::Bytes(bytes) => {
                let bytes = part(bytes, offset, len).map_err(End::Source)?;
                return to.store(cx, gate, at, bytes, done).map_err(End::Target);
            }
        };
        while *done < len {
            let source = from.hold(cx, gate, offset.saturating_add(*done), len - *done);
            let source = source.map_err(End::Source)?;
            let target = to.hold(cx, gate, at.saturating_add(*done), source.len());
            *done += copy_held(&source, &target.map_err(End::Target)?)?;
        }
        Ok(())
    }

    /// As [`Source::copy`], where each end has a queue pair of its own to wake.
    pub(super) fn copy_between(
        &self,
        (sender, sender_gate): (Cx<'_>, &mut Gate),
        (offset, len): (u32, u32),
        (cx, gate): (Cx<'_>, &mut Gate),
        (to, at): (&Buffer<'_>, u32),
    ) -> Result<(), End> {
        let Self::Memory(from) = self else {
            return self.copy(cx, gate, (offset, len), (to, at), &mut 0);
        };
        let mut done = 0;
        while done < len {
            let source = from.hold(sender, sender_gate, offset.saturating_add(done), len - done);
            let source = source.map_err(End::Source)?;
            let target = to.hold(cx, gate, at.saturating_add(done), source.len());
            done += copy_held(&source, &target.map_err(End::Target)?)?;
        }
        Ok(())
    }
}

/// Fills `target` from `source`, which is at least as long, and returns that length.
#[inline]
fn copy_held(source: &Hold<'_>, target: &Hold<'_>) -> Result<u32, End> {
    let mut copied = 0;
    let mut from = run(source, 0).map_err(End::Source)?;
    let mut into = run(target, 0).map_err(End::Target)?;
    loop {
        let ends = into.len().min(from.len()) >= (target.len() - copied) as usize;
        let count = match ends {
            true => into.copy_in_order(&from),
            false => into.copy_from(&from),
        };
        copied += count as u32;
        if copied >= target.len() {
            return Ok(copied);
        } else if count == 0 {
            return Err(End::Target(BEYOND));
        }
        // Finding a run costs a look at each of its pages, so what is left of one is kept.
        (from, into) = (from.skip(count), into.skip(count));
        if from.is_empty() {
            from = run(source, copied).map_err(End::Source)?;
        }
        if into.is_empty() {
            into = run(target, copied).map_err(End::Target)?;
        }
    }
}
