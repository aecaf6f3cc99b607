// SPDX-License-Identifier: GPL-2.0

//! A datagram that lies in several places, as cards deliver long ones.

use core::ops::Range;

/// The most pieces: enough for a jumbo frame in a small head and fragments of 1.5 KiB.
const MAX_PIECES: usize = 8;

/// Bytes in a few slices, none of them empty.
///
/// # Examples
///
/// ```
/// use rdma::soft::net::Pieces;
///
/// fn trailer(datagram: &Pieces<'_>) -> Option<[u8; 4]> {
///     let (mut trailer, len) = ([0; 4], datagram.size());
///     datagram.part(len.checked_sub(4)?..len).copy_to(&mut trailer);
///     Some(trailer)
/// }
/// ```
#[derive(Clone, Copy, Default)]
pub struct Pieces<'a> {
    slices: [&'a [u8]; MAX_PIECES],
    count: usize,
}

impl<'a> Pieces<'a> {
    /// Appends `slice`, unless there are too many pieces.
    pub(super) fn push(&mut self, slice: &'a [u8]) -> Option<()> {
        if !slice.is_empty() {
            *self.slices.get_mut(self.count)? = slice;
            self.count += 1;
        }
        Some(())
    }

    /// The pieces, in order.
    #[inline]
    pub fn slices(&self) -> &[&'a [u8]] {
        &self.slices[..self.count]
    }

    /// The number of bytes.
    pub fn size(&self) -> usize {
        self.slices().iter().map(|slice| slice.len()).sum()
    }

    /// Those of the bytes that lie in `range`.
    pub fn part(&self, range: Range<usize>) -> Self {
        let (mut part, mut offset) = (Self::default(), 0);
        for slice in self.slices() {
            let within = |position: usize| position.saturating_sub(offset).min(slice.len());
            // A part has no more pieces than the whole, so there is room.
            part.push(
                slice
                    .get(within(range.start)..within(range.end))
                    .unwrap_or_default(),
            );
            offset += slice.len();
        }
        part
    }

    /// Copies bytes from the start until either side ends.
    pub fn copy_to(&self, to: &mut [u8]) {
        let bytes = self.slices().iter().flat_map(|slice| slice.iter());
        to.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
    }
}
