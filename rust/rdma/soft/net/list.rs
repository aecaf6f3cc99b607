// SPDX-License-Identifier: GPL-2.0

//! A short list that changes under the RTNL lock, and that the packet path reads without one.

use crate::base::{
    netdev::Rtnl,
    sync::{read_once, Bh},
};
use core::{marker::PhantomData, ptr::null_mut};
use kernel::{
    prelude::*,
    sync::atomic::{Acquire, Atomic, Release},
};

struct Node<T> {
    next: Atomic<*mut Node<T>>,
    value: T,
}

/// Values in the order in which they were added.
///
/// # Invariants
///
/// `first` and every `next` are null or come from a `KBox`. They change only under the RTNL lock,
/// and a node is freed a grace period after it was unlinked, or with the list.
pub(super) struct List<T> {
    first: Atomic<*mut Node<T>>,
    values: PhantomData<T>,
}

// SAFETY: Values are shared with readers and removed on any CPU, which `T` allows.
unsafe impl<T: Send + Sync> Send for List<T> {}
// SAFETY: As above.
unsafe impl<T: Send + Sync> Sync for List<T> {}

impl<T> List<T> {
    pub(super) fn new() -> Self {
        // INVARIANT: The pointer is null.
        Self {
            first: Atomic::new(null_mut()),
            values: PhantomData,
        }
    }

    /// # Safety
    ///
    /// No node is freed while the result or its items live.
    #[inline]
    unsafe fn nodes(&self) -> impl Iterator<Item = &Node<T>> {
        let mut link = &self.first;
        core::iter::from_fn(move || {
            // SAFETY: By the invariant it is null or a node, which the caller keeps alive.
            let node = unsafe { read_once(link).as_ref() }?;
            link = &node.next;
            Some(node)
        })
    }

    /// The values, for the packet path.
    #[inline]
    pub(super) fn iter<'a>(&'a self, _: &'a Bh) -> impl Iterator<Item = &'a T> {
        // SAFETY: No grace period ends while the `Bh` lives.
        unsafe { self.nodes() }.map(|node| &node.value)
    }

    /// The values, for a holder of the lock.
    pub(super) fn iter_locked<'a>(&'a self, _: &'a Rtnl) -> impl Iterator<Item = &'a T> {
        // SAFETY: Removing a node needs the lock's guard for itself.
        unsafe { self.nodes() }.map(|node| &node.value)
    }

    /// Adds `value` at the end. Sleeps.
    pub(super) fn push(&self, _: &Rtnl, value: T) -> Result {
        let next = Atomic::new(null_mut());
        let node = KBox::new(Node { next, value }, GFP_KERNEL)?;
        // SAFETY: Removing a node needs the lock's guard for itself.
        let last = unsafe { self.nodes() }.last();
        let link = last.map_or(&self.first, |last| &last.next);
        link.store(KBox::into_raw(node), Release);
        Ok(())
    }

    /// Takes out the first value that is `chosen`, and waits until no packet uses it. Sleeps.
    pub(super) fn remove(&self, rtnl: &mut Rtnl, chosen: impl Fn(&Rtnl, &T) -> bool) -> Option<T> {
        let mut link = &self.first;
        loop {
            let raw = link.load(Acquire);
            // SAFETY: By the invariant it is null or a node, and only we can remove one now.
            let node = unsafe { raw.as_ref() }?;
            if chosen(rtnl, &node.value) {
                link.store(node.next.load(Acquire), Release);
                wait_for_packets();
                // SAFETY: Unlinking made the box ours, and its readers are gone.
                return Some(KBox::into_inner(unsafe { KBox::from_raw(raw) }).value);
            }
            link = &node.next;
        }
    }
}

impl<T> Drop for List<T> {
    fn drop(&mut self) {
        let mut raw = *self.first.get_mut();
        while !raw.is_null() {
            // SAFETY: By the invariant it is a box. Readers borrow the list, so there are none.
            raw = *unsafe { KBox::from_raw(raw) }.next.get_mut();
        }
    }
}

/// Waits for a grace period, which is a short one for a holder of the RTNL lock.
pub(super) fn wait_for_packets() {
    // SAFETY: It has no preconditions beyond a context that may sleep.
    unsafe { bindings::synchronize_net() };
}
