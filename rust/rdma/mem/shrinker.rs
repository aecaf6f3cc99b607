// SPDX-License-Identifier: GPL-2.0

//! Giving cached memory back when the system runs short.
//!
//! C header: [`include/linux/shrinker.h`](srctree/include/linux/shrinker.h)

use core::ptr::NonNull;
use kernel::{prelude::*, sync::Arc};

/// Tells reclaim to try again later. bindgen cannot evaluate the macro.
const SHRINK_STOP: c_ulong = !0;

/// A cache. Both methods run inside reclaim, so they wait for no lock held across an allocation.
pub trait Shrink: Send + Sync + 'static {
    /// How many objects could be freed.
    fn count(&self) -> usize;

    /// Frees up to `count` objects and says how many, or `None` if it cannot now.
    fn shrink(&self, count: usize) -> Option<usize>;
}

/// A registered shrinker. Dropping it waits for its calls, and so sleeps.
///
/// # Invariants
///
/// `raw` is a shrinker that this value owns, whose private data is the `T` of `_cache`.
pub struct Shrinker<T: Shrink> {
    raw: NonNull<bindings::shrinker>,
    _cache: Arc<T>,
}

// SAFETY: Any thread may free a shrinker, and `T` is `Send` and `Sync`.
unsafe impl<T: Shrink> Send for Shrinker<T> {}
// SAFETY: A shared reference gives access to nothing.
unsafe impl<T: Shrink> Sync for Shrinker<T> {}

impl<T: Shrink> Shrinker<T> {
    /// Registers `cache` under `name`.
    pub fn register(name: &CStr, cache: Arc<T>) -> Result<Self> {
        // SAFETY: `name` is a C string.
        let raw = unsafe { bindings::shrinker_alloc(name.as_char_ptr()) };
        let shrinker = NonNull::new(raw).ok_or(ENOMEM)?;
        // SAFETY: Nobody else knows the shrinker before the last line.
        unsafe {
            (*raw).count_objects = Some(Self::count);
            (*raw).scan_objects = Some(Self::scan);
            (*raw).private_data = Arc::as_ptr(&cache).cast_mut().cast();
            // An object is an empty allocation, which takes no I/O to bring back.
            (*raw).seeks = 0;
            bindings::shrinker_register(raw);
        }
        // INVARIANT: Established above.
        Ok(Self {
            raw: shrinker,
            _cache: cache,
        })
    }

    /// # Safety
    ///
    /// Reclaim is the caller, and `raw` belongs to a `Shrinker<T>`.
    unsafe extern "C" fn count(
        raw: *mut bindings::shrinker,
        _: *mut bindings::shrink_control,
    ) -> c_ulong {
        // SAFETY: By the invariant; `shrinker_free` waits for this call.
        unsafe { &*(*raw).private_data.cast::<T>() }.count()
    }

    /// # Safety
    ///
    /// As for `count`.
    unsafe extern "C" fn scan(
        raw: *mut bindings::shrinker,
        control: *mut bindings::shrink_control,
    ) -> c_ulong {
        // SAFETY: As in `count`, and reclaim passes a valid `control`.
        let (cache, count) = unsafe { (&*(*raw).private_data.cast::<T>(), (*control).nr_to_scan) };
        cache.shrink(count).unwrap_or(SHRINK_STOP)
    }
}

impl<T: Shrink> Drop for Shrinker<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::shrinker_free(self.raw.as_ptr()) };
    }
}
