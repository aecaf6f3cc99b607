// SPDX-License-Identifier: GPL-2.0

//! The module's devices, and the network interfaces that they sit on.
//!
//! A driver may share its driver id with another, to use that driver's user-space provider. So this
//! layer never calls `ib_device_set_netdev`, which would let the other driver find our devices and
//! take them for its own, nor `ib_unregister_driver`, which would remove its devices with ours. It
//! keeps its own list instead, and follows the network interfaces itself.

use super::{Device, LinkDriver, Provider};
use crate::soft::net::{self, NetDevice, Observer};
use bindings::{ib_device, rdma_stat_desc};
use core::marker::PhantomData;
use kernel::{
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Acquire, Atomic},
        Arc, Mutex,
    },
};

/// One link, from before it is made until after it is gone.
#[derive(Default)]
pub(super) struct Entry {
    /// Tells entries apart while they have no device.
    pub(super) serial: u64,
    /// The address of the interface, or zero once the device has let go of it.
    pub(super) netdev: usize,
    /// Whether the interface or the device is gone.
    pub(super) gone: bool,
    /// Keeps the C object allocated, though not registered.
    pub(super) device: Option<(ARef<kernel::device::Device>, *mut ib_device)>,
    /// Whether `dealloc_driver` has run.
    pub(super) released: bool,
}

// SAFETY: The reference keeps the pointer valid, and the core's functions work from any thread.
unsafe impl Send for Entry {}

#[pin_data]
pub(super) struct Registry {
    #[pin]
    pub(super) entries: Mutex<KVec<Entry>>,
    pub(super) serial: Atomic<u64>,
    pub(super) counters: KVec<rdma_stat_desc>,
    pub(super) module: &'static ThisModule,
}

// SAFETY: The descriptors point to static strings and are never changed.
unsafe impl Send for Registry {}
// SAFETY: As above.
unsafe impl Sync for Registry {}

/// The core's callbacks carry no context, so the module's one registry is found here.
///
/// It is set while the link type is registered or any of its devices is.
pub(super) static REGISTRY: Atomic<*const Registry> = Atomic::new(core::ptr::null());

/// # Safety
///
/// The caller is a callback of the link type or of one of its devices.
pub(super) unsafe fn registry<'a>() -> &'a Registry {
    // SAFETY: `LinkType::drop` waits for all such callbacks.
    unsafe { &*REGISTRY.load(Acquire) }
}

/// # Safety
///
/// As for [`registry`].
pub(super) unsafe fn counter_names<'a>() -> &'a [rdma_stat_desc] {
    // SAFETY: The caller guarantees it.
    &unsafe { registry() }.counters
}

impl Registry {
    pub(super) fn update<R>(&self, serial: u64, f: impl FnOnce(&mut Entry) -> R) -> Option<R> {
        let mut entries = self.entries.lock();
        entries.iter_mut().find(|e| e.serial == serial).map(f)
    }

    /// Unregisters and forgets the devices of the entries that `which` picks.
    ///
    /// For a device that is gone or going, this waits until the core has left the driver's code.
    pub(super) fn reap(&self, which: impl Fn(&Entry) -> bool) {
        loop {
            let mut entries = self.entries.lock();
            let index = entries.iter().position(&which);
            let Some(entry) = index.and_then(|index| entries.remove(index).ok()) else {
                return;
            };
            drop(entries);
            if let Some((_held, device)) = entry.device {
                // SAFETY: The object is allocated; the call does nothing if it is not registered.
                unsafe { bindings::ib_unregister_device(device) };
            }
        }
    }

    /// Calls `f` on the registered device of `entry`, if it has one.
    pub(super) fn with_device(entry: &Entry, f: impl FnOnce(*mut ib_device)) {
        let Some(&(_, device)) = entry.device.as_ref() else {
            return;
        };
        // SAFETY: The entry keeps the object allocated.
        if unsafe { bindings::ib_device_try_get(device) } {
            f(device);
            // SAFETY: This puts the reference taken above.
            unsafe { bindings::ib_device_put(device) };
        }
    }
}

/// Names a device without keeping it registered, for code that runs outside its verbs.
pub struct DeviceHandle(Entry);

// SAFETY: A shared reference only reads the pointer, which the entry keeps valid.
unsafe impl Sync for DeviceHandle {}

impl DeviceHandle {
    /// Names `device`.
    pub fn new<T: Provider>(device: &Device<T>) -> Self {
        Self(Entry {
            device: Some(hold(device)),
            ..Entry::default()
        })
    }

    /// Tells every consumer that the device has failed, if it is registered.
    pub fn report_fatal(&self) {
        Registry::with_device(&self.0, |device| {
            let event = bindings::ib_event {
                device,
                event: bindings::IB_EVENT_DEVICE_FATAL,
                ..Default::default()
            };
            // SAFETY: The event names a registered device, and the call copies it.
            unsafe { bindings::ib_dispatch_event(&event) };
        });
    }
}

pub(super) fn hold<T: Provider>(
    device: &Device<T>,
) -> (ARef<kernel::device::Device>, *mut ib_device) {
    let raw = device.as_raw();
    // SAFETY: The core initialised the embedded `struct device`, which is still referenced.
    let held = unsafe { kernel::device::Device::get_device(bindings::ib_device_dev(raw)) };
    (held, raw)
}

pub(super) struct Follower<D>(pub(super) Arc<Registry>, pub(super) PhantomData<D>);

impl<D: LinkDriver> Observer for Follower<D> {
    fn event(&self, netdev: &NetDevice, event: net::Event) {
        let mut entries = self.0.entries.lock();
        for entry in entries
            .iter_mut()
            .filter(|entry| entry.netdev == netdev.as_raw().addr())
        {
            if matches!(event, net::Event::Unregister) {
                // A device that is changing namespace is missed, until the stack says it again.
                entry.gone = true;
                // SAFETY: The device is registered. Removal takes the RTNL, so it is queued.
                Registry::with_device(entry, |device| unsafe {
                    bindings::ib_unregister_device_queued(device)
                });
            } else if !entry.gone {
                // SAFETY: The device is ours and stays registered during the calls.
                Registry::with_device(entry, |device| unsafe {
                    D::netdev_changed(Device::from_raw(device), event);
                    bindings::ib_dispatch_port_state_event(device, netdev.as_raw());
                });
            }
        }
    }
}
