// SPDX-License-Identifier: GPL-2.0

//! News of network devices, in every namespace.
//!
//! C header: [`include/linux/netdevice.h`](srctree/include/linux/netdevice.h)

use super::NetDevice;
use core::ptr::NonNull;
use kernel::{error::to_result, prelude::*, types::Opaque};

/// What happened to a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// It was brought up.
    Up,
    /// It was taken down.
    Down,
    /// Its carrier or its flags changed.
    Change,
    /// Its MTU changed.
    ChangeMtu,
    /// A device was stacked on it or taken off it.
    ChangeUpper,
    /// It is being deleted or moved to another namespace. This can be reported more than once.
    Unregister,
}

/// The receiver of [`Event`]s.
pub trait Observer: Send + Sync + 'static {
    /// Runs under the RTNL lock. It may sleep, but not wait for anything that takes that lock.
    fn event(&self, device: &NetDevice, event: Event);
}

#[repr(C)]
struct Block<T> {
    raw: Opaque<bindings::notifier_block>,
    observer: T,
}

/// A registered [`Observer`].
///
/// Registering reports [`Event::Up`] for each device that is up. Dropping reports [`Event::Down`]
/// for those, and [`Event::Unregister`] for every device. Both sleep and take the RTNL lock, and
/// both wait for namespaces that are being deleted.
///
/// # Invariants
///
/// The pointer comes from a `KBox` that this value owns, and the block in it is registered.
pub struct Notifier<T: Observer>(NonNull<Block<T>>);

// SAFETY: Any thread may unregister the block, and the observer is `Send`.
unsafe impl<T: Observer> Send for Notifier<T> {}
// SAFETY: A shared reference reaches only the observer, which is `Sync`.
unsafe impl<T: Observer> Sync for Notifier<T> {}

impl<T: Observer> Notifier<T> {
    /// Starts reporting to `observer`.
    pub fn register(observer: T) -> Result<Self> {
        let raw = Opaque::new(bindings::notifier_block {
            notifier_call: Some(Self::call),
            ..Default::default()
        });
        let block = KBox::new(Block { raw, observer }, GFP_KERNEL)?;
        // SAFETY: The block is initialised, and it stays at this address until it is unregistered.
        to_result(unsafe {
            bindings::register_netdevice_notifier((&raw const *block).cast_mut().cast())
        })?;
        // INVARIANT: It was just registered.
        Ok(Self(NonNull::from(KBox::leak(block))))
    }

    /// The observer.
    pub fn observer(&self) -> &T {
        // SAFETY: By the invariant the block is alive.
        unsafe { &self.0.as_ref().observer }
    }

    /// # Safety
    ///
    /// Only the netdevice notifier chain may call this, for the block of a `Notifier<T>`.
    unsafe extern "C" fn call(
        block: *mut bindings::notifier_block,
        action: c_ulong,
        info: *mut c_void,
    ) -> c_int {
        let event = match action as bindings::netdev_cmd {
            bindings::NETDEV_UP => Event::Up,
            bindings::NETDEV_DOWN => Event::Down,
            bindings::NETDEV_CHANGE => Event::Change,
            bindings::NETDEV_CHANGEMTU => Event::ChangeMtu,
            bindings::NETDEV_CHANGEUPPER => Event::ChangeUpper,
            bindings::NETDEV_UNREGISTER => Event::Unregister,
            _ => return bindings::NOTIFY_DONE as c_int,
        };
        // SAFETY: The C block is the first field of a live `Block<T>`. The chain's argument starts
        // with a `netdev_notifier_info`, whose device is alive during the call.
        let (block, device) = unsafe {
            let info = info.cast::<bindings::netdev_notifier_info>();
            (&*block.cast::<Block<T>>(), NetDevice::from_raw((*info).dev))
        };
        block.observer.event(device, event);
        bindings::NOTIFY_DONE as c_int
    }
}

impl<T: Observer> Drop for Notifier<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant the block is registered and ours. The chain runs under the RTNL
        // lock, which unregistering takes, so no call is left when the box is freed.
        unsafe {
            bindings::unregister_netdevice_notifier(self.0.as_ptr().cast());
            drop(KBox::from_raw(self.0.as_ptr()));
        }
    }
}
