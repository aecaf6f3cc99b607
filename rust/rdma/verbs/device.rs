// SPDX-License-Identifier: GPL-2.0

//! An RDMA device.

use super::Object;
use core::ops::Deref;

/// A driver's data for one device.
pub trait Provider: Sized + Send + Sync + 'static {
    /// The driver's data for a protection domain.
    type Pd: Send + Sync;
}

/// A `struct ib_device`. It dereferences to the driver's data.
#[repr(transparent)]
pub struct Device<T: Provider>(Object<bindings::ib_device, T>);

impl<T: Provider> Device<T> {
    /// # Safety
    ///
    /// `raw` was allocated for `T`, and its `dealloc_driver` does not return during `'a`.
    #[inline]
    pub(crate) unsafe fn from_raw<'a>(raw: *const bindings::ib_device) -> &'a Self {
        // SAFETY: The caller guarantees it, and the type is transparent.
        unsafe { &*raw.cast() }
    }

    /// The C object.
    #[inline]
    pub fn as_raw(&self) -> *mut bindings::ib_device {
        self.0.as_raw()
    }
}

impl<T: Provider> Deref for Device<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}
