// SPDX-License-Identifier: GPL-2.0

//! A range of memory that cannot go away, whatever its source.

use super::Section;
use crate::base::{sync::Bh, Span};
use core::{marker::PhantomData, mem::transmute, ptr};
use kernel::{
    page::PAGE_MASK,
    sync::atomic::{Acquire, Atomic, Relaxed, Release},
};

/// Counts the views made through one key, for a caller that cannot wait for every [`Section`].
pub struct Users(Atomic<i32>);

impl Default for Users {
    fn default() -> Self {
        Self(Atomic::new(0))
    }
}

impl Users {
    /// Counts one more user, until the result is dropped. The caller's lock orders it.
    #[inline]
    pub fn enter(&self) -> User<'_> {
        self.0.add(1, Relaxed);
        User(self)
    }

    /// Whether all users are gone, and their accesses with them.
    pub fn is_idle(&self) -> bool {
        self.0.load(Acquire) == 0
    }
}

/// One count in a [`Users`].
pub struct User<'s>(&'s Users);

impl Drop for User<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0 .0.fetch_sub(1, Release);
    }
}

/// `len` bytes that stay in place for `'s`, in one run or in blocks of equal size.
///
/// # Invariants
///
/// If `blocks` is null, the bytes are at the address `start`. Otherwise byte `i` is at offset
/// `(start + i) % 2^shift` of the block whose address, below page-sized flags, is the word
/// `blocks[(start + i) >> shift]`. For `'s` those words keep their addresses, and the bytes meet
/// the invariants of a [`Span`].
pub struct View<'s> {
    blocks: *const usize,
    start: usize,
    len: usize,
    shift: u32,
    writable: bool,
    user: Option<User<'s>>,
    memory: PhantomData<&'s ()>,
}

impl<'s> View<'s> {
    /// A view of no bytes.
    pub fn empty() -> Self {
        // SAFETY: There are no bytes to be wrong about.
        unsafe { Self::linear(0, 0, false) }
    }

    /// # Safety
    ///
    /// `len` bytes at `address` meet the invariants of a [`Span`] for `'s`.
    #[inline]
    pub(crate) unsafe fn linear(address: usize, len: usize, writable: bool) -> Self {
        // SAFETY: The caller guarantees it.
        unsafe { Self::blocks(ptr::null(), 0, address, len, writable) }
    }

    /// # Safety
    ///
    /// The arguments meet the type's invariants.
    #[inline]
    pub(super) unsafe fn blocks(
        blocks: *const usize,
        shift: u32,
        start: usize,
        len: usize,
        writable: bool,
    ) -> Self {
        Self {
            blocks,
            start,
            len,
            shift,
            writable,
            user: None,
            memory: PhantomData,
        }
    }

    /// Keeps `user` counted for as long as the view lives.
    #[inline]
    pub fn used_by(mut self, user: User<'s>) -> Self {
        self.user = Some(user);
        self
    }

    /// The address of the byte at `offset`, and how many bytes of the view follow in one run.
    #[inline(always)]
    fn run(&self, offset: usize) -> Option<(usize, usize)> {
        let rest = self.len.checked_sub(offset).filter(|rest| *rest != 0)?;
        let at = self.start + offset;
        if self.blocks.is_null() {
            return Some((at, rest));
        }
        let size = 1 << self.shift;
        let address_of = |at: usize| {
            // SAFETY: By the invariant, since `at` is a byte of the view. The read is a
            // `READ_ONCE`, because the flags may change.
            let block = unsafe { self.blocks.add(at >> self.shift).read_volatile() };
            (block & PAGE_MASK).wrapping_add(at & (size - 1))
        };
        let address = address_of(at);
        let mut len = size - (at & (size - 1));
        while len < rest && address_of(at + len) == address.wrapping_add(len) {
            len += size;
        }
        Some((address, len.min(rest)))
    }
}

/// A [`View`] together with the [`Section`] that protects it.
///
/// # Examples
///
/// ```
/// use rdma::{
///     base::sync::Bh,
///     mem::{Held, Pinned, Published},
/// };
///
/// /// The first 64 bytes of a region, which cannot be taken out of `slot` while the result lives.
/// fn head<'a>(bh: &'a Bh, slot: &'a Published<Pinned>) -> Result<Held<'a>> {
///     Held::new(bh, slot, |slot, section| {
///         let region = slot.get(section).ok_or(ENOENT)?;
///         region.view(0, 64, false).ok_or(EFAULT)
///     })
/// }
/// ```
///
/// # Invariants
///
/// The view is valid until the section ends, and is dropped first.
pub struct Held<'a> {
    view: View<'a>,
    _section: Section<'a>,
}

impl<'a> Held<'a> {
    /// Opens a section, and keeps it open if `find` gets from `root` to a view inside it.
    #[inline(always)]
    pub fn new<R, E>(
        bh: &'a Bh,
        root: &'a R,
        find: impl for<'s> FnOnce(&'s R, &'s Section<'s>) -> Result<View<'s>, E>,
    ) -> Result<Self, E> {
        let section = Section::enter(bh);
        let view = find(root, &section)?;
        // SAFETY: The view borrows from `root`, which lives for `'a`, and from the fact that the
        // section is open, not from where it is stored. It is never lent for longer than `self`.
        let view = unsafe { transmute::<View<'_>, View<'a>>(view) };
        // INVARIANT: Fields are dropped in order.
        Ok(Self {
            view,
            _section: section,
        })
    }

    /// The length in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.view.len
    }

    /// Whether the length is zero.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.view.len == 0
    }

    /// The longest contiguous run from `offset`, or `None` at the end.
    #[inline(always)]
    pub fn span(&self, offset: usize) -> Option<Span<'_>> {
        let (address, len) = self.view.run(offset)?;
        // SAFETY: By the invariants of the view and of this type.
        let span = unsafe { Span::new(ptr::with_exposed_provenance_mut(address), len) };
        Some(if self.view.writable {
            span
        } else {
            span.read_only()
        })
    }
}
