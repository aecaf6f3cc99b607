// SPDX-License-Identifier: GPL-2.0

//! A type for `rdma link add`, and the lifetime of the devices made through it.
//!
//! A driver may share its driver id with another, to use that driver's user-space provider. So this
//! file never calls `ib_device_set_netdev`, which would let the other driver find our devices and
//! take them for its own, nor `ib_unregister_driver`, which would remove its devices with ours. It
//! keeps its own list instead, and follows the network interfaces itself.
//!
//! C header: [`include/rdma/rdma_netlink.h`](srctree/include/rdma/rdma_netlink.h)

use super::{ah, cq, pma, qp, srq, Device, Object, Provider, QpOps};
use crate::{
    mem::{self, DmaDevice, MemoryVerbs},
    net::{self, NetDevice, Notifier, Observer},
};
use bindings::{ib_device, rdma_stat_desc};
use core::{marker::PhantomData, ptr::null_mut};
use kernel::{
    error::{from_result, to_result},
    new_mutex,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Acquire, Atomic, Full, Release},
        Arc, Mutex,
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

/// One link, from before it is made until after it is gone.
#[derive(Default)]
struct Entry {
    /// Tells entries apart while they have no device.
    serial: u64,
    /// The address of the interface, or zero once either is gone.
    netdev: usize,
    /// Keeps the C object allocated, though not registered.
    device: Option<(ARef<kernel::device::Device>, *mut ib_device)>,
    /// Whether `dealloc_driver` has run.
    released: bool,
}

// SAFETY: The reference keeps the pointer valid, and the core's functions work from any thread.
unsafe impl Send for Entry {}

#[pin_data]
struct Registry {
    #[pin]
    entries: Mutex<KVec<Entry>>,
    serial: Atomic<u64>,
    counters: KVec<rdma_stat_desc>,
    module: &'static ThisModule,
}

// SAFETY: The descriptors point to static strings and are never changed.
unsafe impl Send for Registry {}
// SAFETY: As above.
unsafe impl Sync for Registry {}

/// The core's callbacks carry no context, so the module's one link type is found here.
///
/// Both are set while the type is registered or any of its devices is.
static REGISTRY: Atomic<*const Registry> = Atomic::new(core::ptr::null());
static DRIVER: Atomic<*mut c_void> = Atomic::new(null_mut());

/// # Safety
///
/// The caller is a callback of the link type or of one of its devices.
unsafe fn registry<'a>() -> &'a Registry {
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
    fn update<R>(&self, serial: u64, f: impl FnOnce(&mut Entry) -> R) -> Option<R> {
        let mut entries = self.entries.lock();
        entries.iter_mut().find(|e| e.serial == serial).map(f)
    }

    /// Unregisters and forgets the devices of the entries that `which` picks.
    ///
    /// For a device that is gone or going, this waits until the core has left the driver's code.
    fn reap(&self, which: impl Fn(&Entry) -> bool) {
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
    fn with_device(entry: &Entry, f: impl FnOnce(*mut ib_device)) {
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

fn hold<T: Provider>(device: &Device<T>) -> (ARef<kernel::device::Device>, *mut ib_device) {
    let raw = device.as_raw();
    // SAFETY: The core initialised the embedded `struct device`, which is still referenced.
    let held = unsafe { kernel::device::Device::get_device(bindings::ib_device_dev(raw)) };
    (held, raw)
}

struct Follower<D>(Arc<Registry>, PhantomData<D>);

impl<D: LinkDriver> Observer for Follower<D> {
    fn event(&self, netdev: &NetDevice, event: net::Event) {
        let mut entries = self.0.entries.lock();
        for entry in entries
            .iter_mut()
            .filter(|entry| entry.netdev == netdev.as_raw().addr())
        {
            if matches!(event, net::Event::Unregister) {
                entry.netdev = 0;
                // SAFETY: The device is registered. Removal takes the RTNL, so it is queued.
                Registry::with_device(entry, |device| unsafe {
                    bindings::ib_unregister_device_queued(device)
                });
            } else {
                // SAFETY: The device is ours and stays registered during the calls.
                Registry::with_device(entry, |device| unsafe {
                    D::netdev_changed(Device::from_raw(device), event);
                    bindings::ib_dispatch_port_state_event(device, netdev.as_raw());
                });
            }
        }
    }
}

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
                let gone = registry.update(serial, |entry| entry.netdev == 0);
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
                (entry.netdev, entry.released) = (0, true);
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
