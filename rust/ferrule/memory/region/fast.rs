// SPDX-License-Identifier: GPL-2.0

//! The keys of kernel clients, whose addresses are DMA addresses: fast registration and the DMA
//! key.
//!
//! `ib_map_mr_sg` stages a mapping, and the REG_MR request copies it to where accesses look. A
//! client may stage its next mapping while the last one is valid, and the old key must not reach
//! that.

use super::{drain::drain, lookup::Footprint};
use crate::{
    ids::{Key, PdId},
    limits,
    memory::{
        access::{FastReg, Need, Range},
        keys::{fits, gather, lacks_local_write, Extent, Grant},
        refusal::{Refusal, Rule},
    },
};
use kernel::{page::PAGE_SIZE, prelude::*, sync::Arc};
use rdma::{
    base::sync::{new_spinlock_irq, SpinLockIrq},
    mem::{Placement, Scatter, Table, User, Users},
};

/// How to read a run of table words.
#[derive(Clone, Copy, Default)]
struct Layout {
    /// With gaps, each extent has two words: its address, and the offset at which it ends.
    /// Without, each page has one: its address.
    gaps: bool,
    words: usize,
    page_size: u32,
    placement: Placement,
}

impl Layout {
    /// The extent or the page that has byte `offset`.
    fn walk(&self, words: &[usize], offset: u64) -> Option<Extent> {
        let words = words.get(..self.words)?;
        let word = |index: usize| words.get(index).map(|word| *word as u64);
        if self.gaps {
            let (mut low, mut high) = (0, words.len() / 2);
            while low < high {
                let middle = low.midpoint(high);
                match word(2 * middle + 1)? <= offset {
                    true => low = middle + 1,
                    false => high = middle,
                }
            }
            let start = if low == 0 { 0 } else { word(2 * low - 1)? };
            return Some(Extent {
                start,
                len: word(2 * low + 1)?.checked_sub(start)?,
                address: word(2 * low)?,
            });
        }
        let size = u64::from(self.page_size);
        let lead = self.placement.address.checked_rem(size)?;
        let page = offset.checked_add(lead)? / size;
        let skip = if page == 0 { lead } else { 0 };
        Some(Extent {
            start: page * size + skip - lead,
            len: size - skip,
            address: word(page as usize)?.wrapping_add(skip),
        })
    }
}

struct State {
    grant: Grant,
    valid: bool,
    /// The live words in the first half, and the staged ones in the second.
    table: Table,
    live: Layout,
    staged: Layout,
}

#[pin_data]
pub(crate) struct FastRegion {
    #[pin]
    state: SpinLockIrq<State>,
    users: Users,
}

impl FastRegion {
    /// The size of the table for `entries`.
    pub(crate) fn words(entries: u32, gaps: bool) -> Result<usize> {
        let words = entries as usize * if gaps { 4 } else { 2 };
        (entries <= limits::MAX_FAST_REG_PAGES)
            .then_some(words)
            .ok_or(EINVAL)
    }

    pub(crate) fn new(
        grant: &Grant,
        mut table: Table,
        entries: u32,
        gaps: bool,
    ) -> Result<Arc<Self>> {
        table.resize(Self::words(entries, gaps)?, 0, GFP_KERNEL)?;
        let layout = Layout {
            gaps,
            ..Default::default()
        };
        let state = State {
            grant: *grant,
            valid: false,
            table,
            live: layout,
            staged: layout,
        };
        let this = pin_init!(Self {
            state <- new_spinlock_irq!(state),
            users: Users::default(),
        });
        Arc::pin_init(this, GFP_KERNEL)
    }

    pub(crate) fn release(&self) -> Table {
        core::mem::take(&mut self.state.lock().table)
    }

    /// Takes as much of `list` as one registration can hold, and returns how many entries that is.
    pub(crate) fn stage(&self, list: Scatter<'_>) -> Result<u32> {
        let State { table, staged, .. } = &mut *self.state.lock();
        let half = table.len() / 2;
        let mut free = table.iter_mut().skip(half);
        let mut put = |word: u64| free.next().map(|slot| *slot = word as usize).is_some();
        (staged.words, staged.page_size) = (0, list.page_size());
        staged.placement = Placement::default();
        let mut end = 0;
        let (taken, placement) = match staged.gaps {
            true => list.into_extents(|address, len| {
                end += u64::from(len);
                put(address) && put(end)
            }),
            false => list.into_pages(put),
        }?;
        (staged.words, staged.placement) = (half - free.len(), placement);
        Ok(taken)
    }

    pub(crate) fn register(&self, request: &FastReg) -> Result<(), Rule> {
        let state = &mut *self.state.lock();
        let FastReg {
            key,
            access,
            iova,
            length,
            page_size,
        } = *request;
        let staged = state.staged;
        if state.valid {
            return Err(Rule::StillValid);
        }
        if lacks_local_write(access, access) {
            return Err(Rule::WriteWithoutLocalWrite);
        }
        if length > staged.placement.length
            || page_size != staged.page_size
            || !fits(iova.0, length)
        {
            return Err(Rule::NotAsMapped);
        }
        let half = state.table.len() / 2;
        state.table.copy_within(half..half + staged.words, 0);
        state.grant = Grant::new(key, state.grant.pd, access, iova.0, length);
        (state.live, state.valid) = (staged, true);
        Ok(())
    }

    pub(crate) fn admit(
        &self,
        pd: PdId,
        range: Range,
        need: Need,
    ) -> Result<(u64, User<'_>), Refusal> {
        let state = self.state.lock();
        if !state.valid {
            return Err(Refusal::access(range, need, Rule::NotValid));
        }
        Ok((state.grant.admit(pd, range, need)?, self.users.enter()))
    }

    /// The extent or the page that has byte `offset`.
    pub(crate) fn extent(&self, offset: u64) -> Option<Extent> {
        let state = self.state.lock();
        state.live.walk(&state.table, offset)
    }

    /// The first contiguous run of `len` bytes at `offset`.
    pub(crate) fn run(&self, offset: u64, len: usize) -> Option<(u64, usize)> {
        let state = self.state.lock();
        gather(offset, len, |offset| state.live.walk(&state.table, offset))
    }

    /// Ends the registration, and waits until nothing is being copied under it.
    pub(crate) fn invalidate(&self, key: Key, remote: bool) -> Result<(), Rule> {
        let mut state = self.state.lock();
        // A client that does not know whether its REG_MR ran may invalidate to be sure.
        if key != state.grant.key && (state.valid || remote) {
            return Err(Rule::StaleKey);
        }
        state.valid = false;
        drop(state);
        drain(&self.users)
    }

    pub(crate) fn describe(&self) -> (Grant, Footprint) {
        let State {
            grant, valid, live, ..
        } = *self.state.lock();
        if !valid {
            return (Grant { length: 0, ..grant }, Footprint::default());
        }
        let lead = live.placement.address as usize % PAGE_SIZE;
        let footprint = Footprint {
            resident: (lead + grant.length as usize).div_ceil(PAGE_SIZE),
            page_size: live.page_size as usize,
            segments: (live.words / if live.gaps { 2 } else { 1 }) as u32,
        };
        (grant, footprint)
    }
}

#[kunit_tests(ferrule_memory_fast_reg)]
mod tests {
    use super::*;

    fn layout(gaps: bool, words: &[usize], address: u64) -> Layout {
        Layout {
            gaps,
            words: words.len(),
            page_size: 0x1000,
            placement: Placement { address, length: 0 },
        }
    }

    #[test]
    fn the_first_page_starts_at_the_lists_offset() {
        let words = [0x5000, 0x6000, 0x2000];
        let layout = layout(false, &words, 0x5100);
        let run = |offset| gather(offset, 0x10000, |offset| layout.walk(&words, offset));
        assert_eq!(run(0), Some((0x5100, 0x1f00)));
        assert_eq!(run(0x1eff), Some((0x6fff, 1)));
        assert_eq!(run(0x1f00), Some((0x2000, 0x1000)));
        assert_eq!(run(0x2f00), None);
    }

    #[test]
    fn extents_keep_their_holes() {
        // Lengths of 10, 0, 5 and 3; the last two touch.
        let words = [0x107, 10, 0x900, 10, 0x503, 15, 0x508, 18];
        let layout = layout(true, &words, 0x107);
        let run = |offset| gather(offset, 100, |offset| layout.walk(&words, offset));
        assert_eq!(run(0), Some((0x107, 10)));
        assert_eq!(run(9), Some((0x110, 1)));
        assert_eq!(run(10), Some((0x503, 8)));
        assert_eq!(run(17), Some((0x50a, 1)));
        assert_eq!(run(18), None);
    }
}
