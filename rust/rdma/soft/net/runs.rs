// SPDX-License-Identifier: GPL-2.0

//! The contiguous runs of a socket buffer: its linear part, its page fragments, and then those of
//! each buffer on its fragment list.
//!
//! C header: [`include/linux/skbuff.h`](srctree/include/linux/skbuff.h)

/// Some bytes of a buffer, which do not change until the buffer is changed or freed.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) start: *const u8,
    pub(super) len: usize,
}

impl Run {
    /// The linear part of `skb`.
    ///
    /// # Safety
    ///
    /// The caller owns `skb`.
    #[inline]
    pub(super) unsafe fn head(skb: *mut bindings::sk_buff) -> Self {
        // SAFETY: The caller guarantees it.
        let (start, len) = unsafe { ((*skb).data, (*skb).len - (*skb).data_len) };
        Self {
            start,
            len: len as usize,
        }
    }

    /// Splits off up to `len` bytes from the start.
    #[inline]
    pub(super) fn take(&mut self, len: usize) -> Self {
        let (start, len) = (self.start, len.min(self.len));
        (self.start, self.len) = (start.wrapping_add(len), self.len - len);
        Self { start, len }
    }

    /// # Safety
    ///
    /// The buffer is neither changed nor freed during `'a`.
    #[inline]
    pub(super) unsafe fn as_slice<'a>(self) -> &'a [u8] {
        // SAFETY: The caller guarantees it. Clones of a buffer do not write to its data, and `Runs`
        // yields no page that a process could write to.
        unsafe { core::slice::from_raw_parts(self.start, self.len) }
    }
}

/// Yields the runs after a buffer's linear part. It ends early at any that cannot be read in place.
///
/// # Invariants
///
/// `root` is unchanged since this value was made, and `current` is it or on its fragment list.
pub(super) struct Runs {
    root: *mut bindings::sk_buff,
    current: *mut bindings::sk_buff,
    /// The next of the page fragments of `current`.
    fragment: usize,
}

impl Runs {
    /// # Safety
    ///
    /// The caller owns `skb`, and neither changes nor frees it while the result is used.
    #[inline]
    pub(super) unsafe fn new(skb: *mut bindings::sk_buff) -> Self {
        // INVARIANT: The caller guarantees it.
        Self {
            root: skb,
            current: skb,
            fragment: 0,
        }
    }
}

impl Iterator for Runs {
    type Item = Run;

    fn next(&mut self) -> Option<Run> {
        let skb = self.current;
        // SAFETY: By the invariant the buffer is valid, and so are its first `nr_frags` fragments
        // and the buffers on its list.
        unsafe {
            let info = bindings::skb_shinfo(skb);
            if self.fragment < (*info).nr_frags.into() {
                // A process could change shared pages after their contents were checked.
                if self.fragment == 0
                    && (!bindings::skb_frags_readable(skb) || bindings::skb_has_shared_frag(skb))
                {
                    return None;
                }
                let fragment = (*info).frags.get(self.fragment)?;
                self.fragment += 1;
                return Some(Run {
                    start: bindings::skb_frag_address(fragment),
                    len: fragment.len as usize,
                });
            }
            let next = match (skb == self.root, (*info).frag_list) {
                (true, first) => first,
                (false, nested) if nested.is_null() => *bindings::skb_next_link(skb),
                (false, _) => return None,
            };
            if next.is_null() {
                return None;
            }
            (self.current, self.fragment) = (next, 0);
            Some(Run::head(next))
        }
    }
}
