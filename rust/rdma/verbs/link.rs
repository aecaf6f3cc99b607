// SPDX-License-Identifier: GPL-2.0

//! A type for `rdma link add`, and the lifetime of the devices made through it.
//!
//! C header: [`include/rdma/rdma_netlink.h`](srctree/include/rdma/rdma_netlink.h)

use super::{
    ah, cq, pma, qp,
    registry::{hold, registry, Entry, Follower, Registry, REGISTRY},
    srq, Device, Object, Provider, QpOps,
};
use crate::{
    mem::{self, DmaDevice, MemoryVerbs},
    soft::net::{self, NetDevice, Notifier},
};
use bindings::{ib_device, rdma_stat_desc};
use core::{marker::PhantomData, ptr::null_mut};
use kernel::{
    error::{from_result, to_result},
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Release},
        Arc,
    },
    types::Opaque,
};

/// A driver's data for all of its links. Every method may sleep.
#[vtable]
pub trait LinkDriver: Sized + Send + Sync + 'static {
    /// The driver's data for one link. It is dropped once no verb can run any more.
    type Device: QpOps + MemoryVerbs;

    /// What follows `type` in `rdma link add`; at most 15 characters.
    const TYPE: &'static CStr;

    /// The device that every link maps memory for.
    fn dma_device(&self) -> &DmaDevice;

    /// Makes the data for a link called `name` on `netdev`.
    fn create(&self, name: &CStr, netdev: &NetDevice) -> Result<Self::Device>;

    /// Finishes setting up a device that the core has accepted, name and all.
    fn started(&self, device: &Device<Self::Device>, name: &CStr) -> Result;

    /// Reports a change of the link's interface, with the RTNL held.
    fn netdev_changed(device: &Device<Self::Device>, event: net::Event);
}

/// The data of the registered link type, set whenever [`REGISTRY`] is.
static DRIVER: Atomic<*mut c_void> = Atomic::new(null_mut());

/// A registered link type. Dropping it removes the type and all of its links.
///
/// # Invariants
///
/// `ops` is registered, and [`REGISTRY`] and [`DRIVER`] point to `registry` and `driver`.
pub struct LinkType<D: LinkDriver> {
    ops: Pin<KBox<Opaque<bindings::rdma_link_ops>>>,
    _follower: Notifier<Follower<D>>,
    registry: Arc<Registry>,
    _driver: KBox<D>,
}

// SAFETY: `ops` is used only by the core, under its own lock, and may be removed from any thread.
unsafe impl<D: LinkDriver> Send for LinkType<D> {}
// SAFETY: A shared reference gives access to nothing.
unsafe impl<D: LinkDriver> Sync for LinkType<D> {}

impl<D: LinkDriver> LinkType<D> {
    /// Registers the type. A module can have one at a time; a second gets `EBUSY`.
    pub fn register(module: &'static ThisModule, driver: D) -> Result<Self> {
        let mut counters = KVec::new();
        for name in D::Device::COUNTERS {
            let name = name.as_char_ptr();
            let desc = rdma_stat_desc {
                name,
                ..Default::default()
            };
            counters.push(desc, GFP_KERNEL)?;
        }
        let registry = pin_init!(Registry {
            entries <- new_mutex!(KVec::new()),
            serial: Atomic::new(0),
            counters,
            module,
        });
        let registry = Arc::pin_init(registry, GFP_KERNEL)?;
        let driver = KBox::new(driver, GFP_KERNEL)?;
        let ops = bindings::rdma_link_ops {
            type_: D::TYPE.as_char_ptr(),
            newlink: Some(Self::newlink),
            ..Default::default()
        };
        let ops = KBox::pin(Opaque::new(ops), GFP_KERNEL)?;
        let follower = Notifier::register(Follower(registry.clone(), PhantomData))?;

        let address = core::ptr::from_ref::<D>(&driver).cast_mut().cast();
        DRIVER
            .cmpxchg(null_mut(), address, Full)
            .map_err(|_| EBUSY)?;
        REGISTRY.store(Arc::as_ptr(&registry), Release);
        // SAFETY: `ops` is pinned, and `drop` unregisters it.
        unsafe { bindings::rdma_link_register(ops.get()) };
        Ok(Self {
            ops,
            _follower: follower,
            registry,
            _driver: driver,
        })
    }

    /// # Safety
    ///
    /// The core calls it through the registered `ops`, with a name and a held interface.
    unsafe extern "C" fn newlink(name: *const c_char, netdev: *mut bindings::net_device) -> c_int {
        // SAFETY: The caller guarantees it, and the type's invariant gives the two statics.
        let (name, netdev, registry, driver) = unsafe {
            let driver = &*DRIVER.load(Acquire).cast::<D>();
            let name = CStr::from_char_ptr(name);
            (name, NetDevice::from_raw(netdev), registry(), driver)
        };
        registry.reap(|entry| entry.released);
        from_result(|| {
            // The entry comes first, so that it sees the interface go at any later moment.
            let serial = registry.serial.fetch_add(1, Full);
            let entry = Entry {
                serial,
                netdev: netdev.as_raw().addr(),
                ..Entry::default()
            };
            registry.entries.lock().push(entry, GFP_KERNEL)?;
            let result = Self::add(registry, serial, driver, name, netdev).and_then(|()| {
                let gone = registry.update(serial, |entry| entry.gone);
                (gone == Some(false)).then_some(0).ok_or(ENODEV)
            });
            if result.is_err() {
                registry.reap(|entry| entry.serial == serial);
            }
            result
        })
    }

    fn add(registry: &Registry, serial: u64, driver: &D, name: &CStr, on: &NetDevice) -> Result {
        let size = Object::<ib_device, D::Device>::SIZE;
        // SAFETY: The size covers a `struct ib_device`, and the interface is held.
        let raw = unsafe { bindings::ib_alloc_device_beside(size, on.as_raw()) };
        if raw.is_null() {
            return Err(ENOMEM);
        }
        // From here `ib_dealloc_device` undoes everything, through `dealloc_driver` once it is set.
        let result = driver.create(name, on).and_then(|data| {
            let identity = data.identity();
            let mut ops = bindings::ib_device_ops {
                owner: registry.module.as_ptr(),
                driver_id: identity.driver_id,
                uverbs_abi_ver: identity.abi_version,
                dealloc_driver: Some(Self::dealloc_driver),
                ..Default::default()
            };
            Device::<D::Device>::add_ops(&mut ops);
            pma::add_ops::<D::Device>(&mut ops);
            ah::add_ops::<D::Device>(&mut ops);
            cq::add_ops::<D::Device>(&mut ops);
            srq::add_ops::<D::Device>(&mut ops);
            qp::add_ops::<D::Device>(&mut ops);
            let mut description = [0; 64];
            for (to, from) in description.iter_mut().zip(identity.description.to_bytes()) {
                *to = *from;
            }
            // SAFETY: The object was allocated for this data and nothing else can reach it yet.
            let device = unsafe {
                Object::init(raw, data);
                bindings::ib_set_device_ops(raw, &ops);
                (*raw).node_desc = description;
                (*raw).node_guid = u64::from_ne_bytes(identity.guid);
                (*raw).node_type = bindings::RDMA_NODE_IB_CA as u8;
                (*raw).phys_port_cnt = 1;
                (*raw).num_comp_vectors = identity.vectors.into();
                // The doorbell, and arming a completion queue.
                (*raw).uverbs_cmd_mask |= 1 << bindings::IB_USER_VERBS_CMD_POST_SEND
                    | 1 << bindings::IB_USER_VERBS_CMD_REQ_NOTIFY_CQ;
                Device::<D::Device>::from_raw(raw)
            };
            registry.update(serial, |entry| entry.device = Some(hold(device)));
            // SAFETY: The device and its data are initialised, and it is not registered.
            unsafe { mem::install::<D::Device>(raw) }?;
            let dma = driver.dma_device().as_raw();
            // SAFETY: The device is set up, and the driver and its DMA device outlive it.
            to_result(unsafe { bindings::ib_register_device(raw, name.as_char_ptr(), dma) })
        });
        if result.is_err() {
            // SAFETY: The device is allocated and not registered.
            unsafe { bindings::ib_dealloc_device(raw) };
            return result;
        }
        // The link can be deleted from now on, so the device is used only while it is held.
        let mut result = Err(ENODEV);
        registry.update(serial, |entry| {
            Registry::with_device(entry, |device| {
                // SAFETY: The device is ours and stays registered during the call.
                result = driver.started(unsafe { Device::from_raw(device) }, name);
            })
        });
        result
    }

    /// # Safety
    ///
    /// The core calls it once, when it is done with a device that `add` initialised.
    unsafe extern "C" fn dealloc_driver(raw: *mut ib_device) {
        // SAFETY: The caller guarantees it.
        let registry = unsafe {
            mem::uninstall(raw);
            drop(Object::<_, D::Device>::take(raw));
            registry()
        };
        for entry in registry.entries.lock().iter_mut() {
            if entry.device.as_ref().is_some_and(|held| held.1 == raw) {
                (entry.netdev, entry.gone, entry.released) = (0, true, true);
            }
        }
    }
}

impl<D: LinkDriver> Drop for LinkType<D> {
    fn drop(&mut self) {
        // SAFETY: By the invariant. The call waits for any `newlink` in progress.
        unsafe { bindings::rdma_link_unregister(self.ops.get()) };
        self.registry.reap(|_| true);
        REGISTRY.store(core::ptr::null(), Release);
        DRIVER.store(null_mut(), Release);
    }
}
