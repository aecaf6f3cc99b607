// SPDX-License-Identifier: GPL-2.0

//! Following what is mapped for a device, and what is freed, through the kernel's tracepoints.
//!
//! The DMA API calls nothing of a driver whose DMA is direct, but it traces every call. Those
//! tracepoints are not exported, so they are found by name.
//!
//! C header: [`include/linux/tracepoint.h`](srctree/include/linux/tracepoint.h)

use super::dma::DmaDevice;
use crate::base::unsupported;
use core::ptr::NonNull;
use kernel::{
    device::Device,
    page::PAGE_SIZE,
    prelude::*,
    sync::{aref::ARef, Arc},
};

/// An `enum dma_data_direction`.
#[derive(Clone, Copy)]
pub enum Direction {
    /// `DMA_BIDIRECTIONAL`.
    Both,
    /// `DMA_TO_DEVICE`.
    ToDevice,
    /// `DMA_FROM_DEVICE`.
    FromDevice,
}

/// Takes the events, in any context. All addresses are the device's DMA addresses.
pub trait DmaObserver: Send + Sync {
    /// A kernel user has mapped bytes for the device, or allocated coherent ones. `ranges` has the
    /// addresses and lengths of one call.
    fn mapped(&self, ranges: impl Iterator<Item = (u64, usize)>, direction: Direction);

    /// It is unmapping them.
    fn unmapped(&self, ranges: impl Iterator<Item = (u64, usize)>, direction: Direction);

    /// Whether [`DmaObserver::freeing`] should hear of these bytes. It is asked for all that the
    /// machine frees, the observer's own memory too, so it must be quick and take no lock.
    fn minds(&self, address: u64, len: usize) -> bool;

    /// Memory is about to be freed.
    fn freeing(&self, address: u64, len: usize);
}

/// The data of the probes in `rust/bindings/probes.c`, which call the functions in `raw`.
#[repr(C)]
struct Events<T: DmaObserver> {
    raw: bindings::rdma_probe_events,
    device: ARef<Device>,
    observer: Arc<T>,
}

/// A probe calls each of these with an `Events<T>` and with its tracepoint's arguments. That is their
/// safety requirement.
#[allow(clippy::missing_safety_doc)]
impl<T: DmaObserver> Events<T> {
    fn raw_device(&self) -> *mut bindings::device {
        // `Device` is a transparent wrapper.
        core::ptr::from_ref::<Device>(&self.device)
            .cast_mut()
            .cast()
    }

    /// Whether a call is a kernel user's, for this device. The RDMA core and HMM map the memory of
    /// processes, and only they ask for coherence.
    fn is_wanted(&self, device: *mut bindings::device, attributes: c_ulong) -> bool {
        device == self.raw_device() && attributes & bindings::ATTR_REQUIRE_COHERENT == 0
    }

    fn pass_on(&self, mapped: bool, ranges: impl Iterator<Item = (u64, usize)>, direction: u32) {
        let direction = match direction {
            1 => Direction::ToDevice,
            2 => Direction::FromDevice,
            _ => Direction::Both,
        };
        // The highest address is `DMA_MAPPING_ERROR`.
        let ranges = ranges.filter(|&(address, len)| len != 0 && address != u64::MAX);
        if mapped {
            self.observer.mapped(ranges, direction);
        } else {
            self.observer.unmapped(ranges, direction);
        }
    }

    fn dma_address(&self, physical: u64) -> u64 {
        // SAFETY: The device is live, and the call takes any address.
        unsafe { bindings::phys_to_dma(self.raw_device(), physical) }
    }

    unsafe extern "C" fn range(
        this: *mut c_void,
        device: *mut bindings::device,
        mapped: bool,
        address: u64,
        len: usize,
        direction: u32,
        attributes: c_ulong,
    ) {
        // SAFETY: The events outlive their probes.
        let this = unsafe { &*this.cast::<Self>() };
        if this.is_wanted(device, attributes) {
            this.pass_on(mapped, core::iter::once((address, len)), direction);
        }
    }

    unsafe extern "C" fn list(
        this: *mut c_void,
        device: *mut bindings::device,
        mapped: bool,
        list: *mut bindings::scatterlist,
        count: c_int,
        direction: u32,
        attributes: c_ulong,
    ) {
        // SAFETY: The events outlive their probes.
        let this = unsafe { &*this.cast::<Self>() };
        if this.is_wanted(device, attributes) {
            // SAFETY: The traced call's list has that many entries, and lasts until it returns.
            let entries = unsafe { crate::mem::Entries::new(list, count, 0) };
            let ranges = entries.map(|(address, len)| (address, len as usize));
            this.pass_on(mapped, ranges, direction);
        }
    }

    unsafe extern "C" fn free_range(this: *mut c_void, physical: u64, len: usize) {
        // SAFETY: The events outlive their probes.
        let this = unsafe { &*this.cast::<Self>() };
        let address = this.dma_address(physical);
        if this.observer.minds(address, len) {
            this.observer.freeing(address, len);
        }
    }

    unsafe extern "C" fn free_object(this: *mut c_void, physical: u64, object: *const c_void) {
        // SAFETY: The events outlive their probes.
        let this = unsafe { &*this.cast::<Self>() };
        let address = this.dma_address(physical);
        // `kmalloc` takes anything larger than this from the page allocator, whose frees are seen too.
        if this.observer.minds(address, 2 * PAGE_SIZE) {
            // SAFETY: It takes whatever `kfree` does.
            this.observer
                .freeing(address, unsafe { bindings::ksize(object) });
        }
    }
}

/// A tracepoint's name, and the shim that returns its probe.
type Wanted = (&'static CStr, unsafe extern "C" fn() -> *mut c_void);

const MAPPINGS: [Wanted; 10] = [
    (c"dma_unmap_phys", bindings::probe_dma_unmap_phys),
    (c"dma_unmap_sg", bindings::probe_dma_unmap_sg),
    (c"dma_free", bindings::probe_dma_free),
    (c"dma_free_pages", bindings::probe_dma_free_pages),
    (c"dma_free_sgt", bindings::probe_dma_free_sgt),
    // These come last, so that no mapping is seen whose end is not.
    (c"dma_map_phys", bindings::probe_dma_map_phys),
    (c"dma_map_sg", bindings::probe_dma_map_sg),
    (c"dma_alloc", bindings::probe_dma_alloc),
    (c"dma_alloc_pages", bindings::probe_dma_alloc_pages),
    (c"dma_alloc_sgt", bindings::probe_dma_alloc_sgt),
];

const FREES: [Wanted; 3] = [
    (c"kfree", bindings::probe_kfree),
    (c"kmem_cache_free", bindings::probe_kmem_cache_free),
    (c"mm_page_free", bindings::probe_mm_page_free),
];

/// A probe that is attached to a tracepoint. It may still run for a while after this is dropped.
#[cfg_attr(not(CONFIG_TRACEPOINTS), expect(dead_code))]
struct Attached {
    tracepoint: NonNull<c_void>,
    probe: *mut c_void,
    data: *mut c_void,
}

#[cfg(CONFIG_TRACEPOINTS)]
impl Attached {
    /// # Safety
    ///
    /// `data` is an [`Events`] that lasts until the probe has been dropped and has stopped running.
    unsafe fn new((name, probe): Wanted, data: *mut c_void) -> Result<Self> {
        type Search<'a> = (&'a CStr, Option<NonNull<c_void>>);

        /// # Safety
        ///
        /// `tracepoint` is one of the kernel's, and `search` is a `Search` that nothing else uses.
        unsafe extern "C" fn visit(tracepoint: *mut bindings::tracepoint, search: *mut c_void) {
            // SAFETY: The caller guarantees it, and a tracepoint's name is a C string.
            let (name, search) = unsafe {
                let name = CStr::from_char_ptr((*tracepoint).name);
                (name, &mut *search.cast::<Search<'_>>())
            };
            if name == search.0 {
                search.1 = NonNull::new(tracepoint.cast());
            }
        }

        let mut search: Search<'_> = (name, None);
        // SAFETY: `visit` gets what it requires.
        unsafe { bindings::for_each_kernel_tracepoint(Some(visit), (&raw mut search).cast()) };
        let tracepoint = search.1.ok_or_else(unsupported)?;
        // SAFETY: The shim only returns a function, which has the prototype of the tracepoint with
        // that name. The caller answers for `data`.
        unsafe {
            let probe = probe();
            let errno =
                bindings::tracepoint_probe_register(tracepoint.as_ptr().cast(), probe, data);
            kernel::error::to_result(errno)?;
            Ok(Self {
                tracepoint,
                probe,
                data,
            })
        }
    }
}

#[cfg(CONFIG_TRACEPOINTS)]
impl Drop for Attached {
    fn drop(&mut self) {
        let tracepoint = self.tracepoint.as_ptr().cast();
        // SAFETY: The probe was registered with these arguments, and the kernel's tracepoints stay.
        unsafe { bindings::tracepoint_probe_unregister(tracepoint, self.probe, self.data) };
    }
}

#[cfg(not(CONFIG_TRACEPOINTS))]
impl Attached {
    /// # Safety
    ///
    /// It has no requirement.
    unsafe fn new(_: Wanted, _: *mut c_void) -> Result<Self> {
        Err(unsupported())
    }
}

/// Probes that call a [`DmaObserver`] until they are dropped. Making and dropping them sleeps.
///
/// Making them fails with `EOPNOTSUPP` if the kernel lacks one of the tracepoints.
pub struct DmaProbes<T: DmaObserver> {
    attached: KVec<Attached>,
    events: KBox<Events<T>>,
}

// SAFETY: Probes may be detached from any thread, and the observer is `Send` and `Sync`.
unsafe impl<T: DmaObserver> Send for DmaProbes<T> {}

impl<T: DmaObserver> DmaProbes<T> {
    /// Tells `observer` of what kernel users map for `device`, and unmap.
    pub fn of_mappings(device: &DmaDevice, observer: Arc<T>) -> Result<Self> {
        Self::new(device, observer, &MAPPINGS)
    }

    /// Tells `observer` of `kfree`, `kmem_cache_free` and the freeing of pages.
    pub fn of_frees(device: &DmaDevice, observer: Arc<T>) -> Result<Self> {
        Self::new(device, observer, &FREES)
    }

    fn new(device: &DmaDevice, observer: Arc<T>, wanted: &[Wanted]) -> Result<Self> {
        let events = Events {
            raw: bindings::rdma_probe_events {
                range: Some(Events::<T>::range),
                list: Some(Events::<T>::list),
                free_range: Some(Events::<T>::free_range),
                free_object: Some(Events::<T>::free_object),
            },
            device: device.as_ref().into(),
            observer,
        };
        let mut this = Self {
            attached: KVec::with_capacity(wanted.len(), GFP_KERNEL)?,
            events: KBox::new(events, GFP_KERNEL)?,
        };
        let data = core::ptr::from_ref(&*this.events).cast_mut().cast();
        for each in wanted {
            // SAFETY: `drop` waits for the probes before the events go. The vector has room.
            (this.attached).push(unsafe { Attached::new(*each, data) }?, GFP_KERNEL)?;
        }
        Ok(this)
    }
}

impl<T: DmaObserver> Drop for DmaProbes<T> {
    fn drop(&mut self) {
        self.attached.clear();
        // SAFETY: It has no preconditions beyond a context that may sleep.
        unsafe { bindings::tracepoint_synchronize_unregister() };
    }
}
