// SPDX-License-Identifier: GPL-2.0

//! Giving a device to the RDMA core, and taking it back.
//!
//! A driver for a card keeps a [`Registration`] from probe to removal. A software device gets one
//! from [`LinkType`](crate::soft::LinkType), when root adds a link.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

use crate::{
    mem::{self, MemoryVerbs},
    verbs::{self, Device, DeviceHandle, Object, QpOps},
};
use bindings::ib_device;
use core::{marker::PhantomData, mem::ManuallyDrop, ops::Deref, ptr::NonNull};
use kernel::{device, error::to_result, prelude::*, sync::aref::ARef};

/// A device that the core does not know yet. It dereferences to the [`Device`].
///
/// # Invariants
///
/// The pointer is an initialised `Device<T>` that is not registered, and that this value owns.
pub struct Unregistered<T>(NonNull<ib_device>, PhantomData<T>);

impl<T: QpOps + MemoryVerbs> Unregistered<T> {
    /// Allocates a device of `module` around the driver's `data`. Sleeps.
    pub fn new(module: &'static ThisModule, data: T) -> Result<Self> {
        let identity = data.identity();
        let mut ops = bindings::ib_device_ops {
            owner: module.as_ptr(),
            driver_id: identity.driver_id,
            uverbs_abi_ver: identity.abi_version,
            dealloc_driver: Some(Self::dealloc_driver),
            ..Default::default()
        };
        verbs::add_ops::<T>(&mut ops);
        let mut description = [0; 64];
        for (to, from) in description.iter_mut().zip(identity.description.to_bytes()) {
            *to = *from;
        }

        let size = Object::<ib_device, T>::SIZE;
        // SAFETY: The size covers a `struct ib_device`, and the interface is alive.
        let raw = unsafe { bindings::ib_alloc_device_beside(size, data.netdev().as_raw()) };
        let device = NonNull::new(raw).ok_or(ENOMEM)?;
        // SAFETY: The object was allocated for this data and nothing else can reach it yet.
        unsafe {
            Object::init(raw, data);
            bindings::ib_set_device_ops(raw, &ops);
            (*raw).node_desc = description;
            (*raw).node_guid = u64::from_ne_bytes(identity.guid);
            (*raw).node_type = bindings::RDMA_NODE_IB_CA as u8;
            (*raw).phys_port_cnt = 1;
            (*raw).num_comp_vectors = identity.vectors.into();
            if T::HAS_DOORBELL {
                (*raw).uverbs_cmd_mask |= 1 << bindings::IB_USER_VERBS_CMD_POST_SEND;
            }
        }
        // INVARIANT: It was just initialised.
        let this = Self(device, PhantomData);
        // SAFETY: By the invariant, and `dealloc_driver` undoes it.
        unsafe { mem::install::<T>(raw) }?;
        Ok(this)
    }

    /// Registers the device. A `%d` in `name` stands for the first free number. Sleeps.
    ///
    /// Memory is mapped for `dma`, which must have DMA parameters. Verbs may run before this
    /// returns.
    pub fn register(self, name: &CStr, dma: &device::Device) -> Result<Registration<T>> {
        let handle = DeviceHandle::new(&self);
        let raw_dma = core::ptr::from_ref(dma).cast_mut().cast();
        // SAFETY: By the invariant. `dma` is a transparent `struct device`, which the result keeps.
        to_result(unsafe {
            bindings::ib_register_device(self.0.as_ptr(), name.as_char_ptr(), raw_dma)
        })?;
        // From here on, unregistering frees the device.
        let _ = ManuallyDrop::new(self);
        let _dma = dma.into();
        Ok(Registration { handle, _dma })
    }

    /// # Safety
    ///
    /// The core calls it once, when it is done with a device that `new` initialised.
    unsafe extern "C" fn dealloc_driver(raw: *mut ib_device) {
        // SAFETY: The caller guarantees it.
        unsafe {
            mem::uninstall(raw);
            drop(Object::<_, T>::take(raw));
        }
    }
}

impl<T: QpOps> Deref for Unregistered<T> {
    type Target = Device<T>;

    fn deref(&self) -> &Device<T> {
        // SAFETY: By the invariant.
        unsafe { Device::from_raw(self.0.as_ptr()) }
    }
}

impl<T> Drop for Unregistered<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant. The call drops the data, through `dealloc_driver`.
        unsafe { bindings::ib_dealloc_device(self.0.as_ptr()) };
    }
}

/// A registered device.
///
/// Dropping it sleeps until every consumer has let go of the device and the driver's data has been
/// dropped, even if something else began to unregister the device.
///
/// # Examples
///
/// ```
/// use kernel::device::Device;
/// use rdma::{
///     mem::MemoryVerbs,
///     registration::{Registration, Unregistered},
///     verbs::QpOps,
/// };
///
/// fn probe<Card: QpOps + MemoryVerbs>(
///     module: &'static ThisModule,
///     function: &Device,
///     card: Card,
/// ) -> Result<Registration<Card>> {
///     Unregistered::new(module, card)?.register(c"card%d", function)
/// }
///
/// fn firmware_crashed<Card: QpOps>(registration: &Registration<Card>) {
///     registration.handle().report_fatal();
/// }
/// ```
pub struct Registration<T> {
    handle: DeviceHandle<T>,
    _dma: ARef<device::Device>,
}

impl<T> Registration<T> {
    /// The way to the device.
    pub fn handle(&self) -> &DeviceHandle<T> {
        &self.handle
    }
}

impl<T> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: The handle keeps the object allocated. If the device is already going or gone,
        // the call only waits for that to end.
        unsafe { bindings::ib_unregister_device(self.handle.as_raw()) };
    }
}
