// SPDX-License-Identifier: GPL-2.0

//! Giving cached memory back when the system, or the cgroup that pays for it, runs short.
//!
//! C header: [`include/linux/shrinker.h`](srctree/include/linux/shrinker.h)

use super::Lru;
use core::{iter::from_fn, ptr::NonNull};
use kernel::{bindings as c, prelude::*, sync::Arc, types::ScopeGuard};

/// Tells reclaim to try again later. bindgen cannot evaluate the macro.
const SHRINK_STOP: c_ulong = !0;

/// A cache of idle objects.
pub trait Shrink: Send + Sync + 'static {
    /// Frees the objects with the tags that `victims` yields and says how many, or `None` if it
    /// cannot now. It runs inside reclaim, so it waits for no lock held across an allocation.
    fn shrink(&self, victims: impl Iterator<Item = u32>) -> Option<usize>;
}

struct Target<T> {
    lru: Arc<Lru>,
    cache: Arc<T>,
}

/// A registered shrinker. Dropping it waits for its calls, and so sleeps.
///
/// # Examples
///
/// ```
/// use kernel::sync::Arc;
/// use rdma::mem::{LruEntry, Shrink, Shrinker};
///
/// fn offer<T: Shrink>(cache: Arc<T>) -> Result<(Shrinker<T>, LruEntry)> {
///     let shrinker = Shrinker::register(c"example", cache)?;
///     let mut entry = shrinker.lru().entry()?;
///     // When the caller's cgroup runs short, `T::shrink` is asked to free object 7.
///     entry.set_idle(7);
///     Ok((shrinker, entry))
/// }
/// ```
///
/// # Invariants
///
/// `raw` is a shrinker that this value owns, whose private data is `target`.
pub struct Shrinker<T: Shrink> {
    raw: NonNull<c::shrinker>,
    target: Arc<Target<T>>,
}

// SAFETY: Any thread may free a shrinker, and `T` is `Send` and `Sync`.
unsafe impl<T: Shrink> Send for Shrinker<T> {}
// SAFETY: A shared reference gives access only to the lists.
unsafe impl<T: Shrink> Sync for Shrinker<T> {}

impl<T: Shrink> Shrinker<T> {
    /// Registers `cache` under `name`.
    pub fn register(name: &CStr, cache: Arc<T>) -> Result<Self> {
        let flags = bindings::SHRINKER_PER_LRU;
        // SAFETY: The format takes one C string.
        let raw = unsafe { c::shrinker_alloc(flags, c"%s".as_char_ptr(), name.as_char_ptr()) };
        let shrinker = NonNull::new(raw).ok_or(ENOMEM)?;
        // SAFETY: It was just allocated, and need not be registered to be freed.
        let free = ScopeGuard::new(|| unsafe { c::shrinker_free(raw) });
        // SAFETY: It was allocated with the right flags.
        let lru = unsafe { Lru::new(name, raw) }?;
        let target = Arc::new(Target { lru, cache }, GFP_KERNEL)?;
        free.dismiss();
        // SAFETY: Nobody else knows the shrinker before the last line.
        unsafe {
            (*raw).count_objects = Some(Self::count);
            (*raw).scan_objects = Some(Self::scan);
            (*raw).private_data = Arc::as_ptr(&target).cast_mut().cast();
            c::shrinker_register(raw);
        }
        // INVARIANT: Established above.
        Ok(Self {
            raw: shrinker,
            target,
        })
    }

    /// The lists from which it takes its victims.
    pub fn lru(&self) -> &Arc<Lru> {
        &self.target.lru
    }

    /// # Safety
    ///
    /// Reclaim is the caller, and `raw` belongs to a `Shrinker<T>`.
    unsafe extern "C" fn count(raw: *mut c::shrinker, control: *mut c::shrink_control) -> c_ulong {
        // SAFETY: By the invariant, as `shrinker_free` waits for this call. `control` is valid.
        let (target, control) = unsafe { (&*(*raw).private_data.cast::<Target<T>>(), &*control) };
        target.lru.count(control)
    }

    /// # Safety
    ///
    /// As for `count`.
    unsafe extern "C" fn scan(raw: *mut c::shrinker, control: *mut c::shrink_control) -> c_ulong {
        // SAFETY: As in `count`.
        let (target, control) = unsafe { (&*(*raw).private_data.cast::<Target<T>>(), &*control) };
        let victims = from_fn(|| target.lru.pop(control)).take(control.nr_to_scan);
        target.cache.shrink(victims).unwrap_or(SHRINK_STOP)
    }
}

impl<T: Shrink> Drop for Shrinker<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { c::shrinker_free(self.raw.as_ptr()) };
    }
}
