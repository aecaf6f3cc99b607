// SPDX-License-Identifier: GPL-2.0

//! Reaching a device from outside its verbs, where it may be unregistered at any moment.

use super::{Device, Provider};
use bindings::ib_device;
use core::marker::PhantomData;
use kernel::sync::aref::ARef;

/// A weak reference to a [`Device`]: it does not keep the device registered or its data alive.
///
/// # Invariants
///
/// `raw` was allocated for a `Device<T>`, and `object` is the `struct device` inside it.
pub struct DeviceHandle<T> {
    raw: *mut ib_device,
    object: ARef<kernel::device::Device>,
    data: PhantomData<fn(T) -> T>,
}

// SAFETY: The core's functions work from any thread, and a `Provider` is `Sync`.
unsafe impl<T> Send for DeviceHandle<T> {}
// SAFETY: As above.
unsafe impl<T> Sync for DeviceHandle<T> {}

impl<T> DeviceHandle<T> {
    /// The C object, which stays allocated for as long as the handle lives.
    pub(crate) fn as_raw(&self) -> *mut ib_device {
        self.raw
    }

    /// Whether the device is in sysfs. It stays there while it changes network namespace.
    pub(crate) fn is_listed(&self) -> bool {
        let object = core::ptr::from_ref::<kernel::device::Device>(&self.object);
        // SAFETY: The type is a transparent `struct device`, to which we hold a reference.
        unsafe { bindings::device_is_registered(object.cast_mut().cast()) }
    }
}

impl<T: Provider> DeviceHandle<T> {
    /// Refers to `device`.
    pub fn new(device: &Device<T>) -> Self {
        let raw = device.as_raw();
        // SAFETY: The core initialised the embedded `struct device`, which is still referenced.
        let object = unsafe { kernel::device::Device::get_device(bindings::ib_device_dev(raw)) };
        let data = PhantomData;
        // INVARIANT: Both come from `device`.
        Self { raw, object, data }
    }

    /// Calls `f` if the device is registered. Unregistering waits for the call.
    pub fn with<R>(&self, f: impl FnOnce(&Device<T>) -> R) -> Option<R> {
        // SAFETY: By the invariant the object is allocated.
        unsafe { bindings::ib_device_try_get(self.raw) }.then(|| {
            // SAFETY: The reference just taken keeps the device registered, and so its data alive.
            let result = f(unsafe { Device::from_raw(self.raw) });
            // SAFETY: This puts that reference.
            unsafe { bindings::ib_device_put(self.raw) };
            result
        })
    }

    /// Tells every consumer that the device has failed, if it is registered.
    pub fn report_fatal(&self) {
        self.with(|device| {
            let event = bindings::ib_event {
                device: device.as_raw(),
                event: bindings::IB_EVENT_DEVICE_FATAL,
                ..Default::default()
            };
            // SAFETY: The event names a registered device, and the call copies it.
            unsafe { bindings::ib_dispatch_event(&event) };
        });
    }
}
