// SPDX-License-Identifier: GPL-2.0

//! The arithmetic of translating offsets in a region to addresses. Pure.

use kernel::page::PAGE_SIZE;

const PAGE: u64 = PAGE_SIZE as u64;

/// `len` bytes from offset `start` of a region, which lie together at `address` on the bus.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    /// The offset of the first byte.
    pub start: u64,
    /// The length in bytes.
    pub len: u64,
    /// The address of the first byte.
    pub address: u64,
}

impl Extent {
    /// The page around `offset`, for a region whose bus addresses are its offsets plus `base`.
    pub fn linear(offset: u64, base: u64) -> Self {
        let start = offset - offset % PAGE;
        Self {
            start,
            len: PAGE,
            address: base.wrapping_add(start),
        }
    }

    /// The part from `offset` on, if that is inside.
    #[inline]
    pub fn tail(&self, offset: u64) -> Option<Self> {
        let skip = offset
            .checked_sub(self.start)
            .filter(|skip| *skip < self.len)?;
        Some(Self {
            start: offset,
            len: self.len - skip,
            address: self.address.wrapping_add(skip),
        })
    }

    /// The part in the same page of the region as `offset`, if that is inside.
    pub fn page_at(&self, offset: u64) -> Option<Self> {
        self.tail(offset)?;
        let rest = self.tail(self.start.max(offset - offset % PAGE))?;
        Some(Self {
            len: rest.len.min(PAGE - rest.start % PAGE),
            ..rest
        })
    }

    /// As many of `len` bytes at `offset` as lie together, by the extents that `walk` finds.
    #[inline]
    pub fn gather(
        offset: u64,
        len: usize,
        mut walk: impl FnMut(u64) -> Option<Self>,
    ) -> Option<Self> {
        let mut run = walk(offset)?.tail(offset)?;
        while run.len < len as u64 {
            let at = offset.checked_add(run.len)?;
            match walk(at).and_then(|extent| extent.tail(at)) {
                Some(next) if next.address == run.address.wrapping_add(run.len) => {
                    run.len = run.len.saturating_add(next.len)
                }
                _ => break,
            }
        }
        run.len = run.len.min(len as u64);
        Some(run)
    }
}
