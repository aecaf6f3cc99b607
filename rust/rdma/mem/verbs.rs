// SPDX-License-Identifier: GPL-2.0

//! The verbs that create, change and destroy memory regions and windows.

use super::{DmaKey, KeyPools, Scatter};
use crate::verbs::{Access, Device, Pd};
use kernel::prelude::*;

/// Memory of the calling process, and the address at which a key shows it.
#[derive(Clone, Copy, Debug, Default)]
pub struct UserRange {
    /// The virtual address, or the offset into a dma-buf.
    pub start: u64,
    /// The length in bytes.
    pub length: u64,
    /// The address that work requests use for the first byte.
    pub iova: u64,
}

/// What the core and its clients know a region by.
#[derive(Clone, Copy, Debug, Default)]
pub struct Identity {
    /// Both the local and the remote key.
    pub key: u32,
    /// The address of the first byte.
    pub iova: u64,
    /// The length in bytes.
    pub length: u64,
}

/// What a re-registration changes. The rest stays.
pub struct Change<'a, T: MemoryVerbs> {
    /// The new memory.
    pub range: Option<UserRange>,
    /// The new protection domain.
    pub pd: Option<&'a Pd<T>>,
    /// The new access flags.
    pub access: Option<Access>,
}

/// What `ibv_advise_mr` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    /// Fault pages in for reading.
    Prefetch,
    /// Fault pages in for writing.
    PrefetchWrite,
    /// Make resident the pages that the process already has.
    PrefetchNoFault,
}

/// A `struct ib_sge`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Sge {
    /// The address of the first byte.
    pub iova: u64,
    /// The length in bytes.
    pub length: u32,
    /// The local key.
    pub key: u32,
}

static_assert!(size_of::<Sge>() == size_of::<bindings::ib_sge>());

/// The two types of memory window (IBA 10.6.7.2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowType {
    /// Belongs to a protection domain, and is bound and unbound by binding.
    One,
    /// Belongs to the queue pair that bound it, and is unbound by invalidation.
    Two,
}

/// The figures that `rdma stat show mr` shows for an on-demand region.
#[derive(Clone, Copy, Default)]
pub struct OdpCounters {
    /// Pages that faults made resident.
    pub faults: u64,
    /// Faults.
    pub faults_handled: u64,
    /// Pages that invalidations took away.
    pub invalidations: u64,
    /// Invalidations that took a page away.
    pub invalidations_handled: u64,
    /// Pages that advice made resident.
    pub prefetch: u64,
}

impl<T: MemoryVerbs> Pd<T> {
    /// The number that `rdma resource` shows. The core assigns it once the domain is created.
    pub fn number(&self) -> u32 {
        // SAFETY: The domain is live, and the core writes the field before anyone can use it.
        unsafe { (*self.as_raw()).res.id }
    }
}

/// A driver's memory verbs. All but [`MemoryVerbs::map_scatter`] may sleep.
#[vtable]
pub trait MemoryVerbs: KeyPools {
    /// The driver's data for a region.
    type Region: Send + Sync;
    /// The driver's data for a window.
    type Window: Send + Sync;

    /// Creates a key whose addresses are DMA addresses, for a kernel client.
    fn register_dma(pd: &Pd<Self>, access: Access, key: DmaKey)
        -> Result<(Self::Region, Identity)>;

    /// Registers memory of the calling process.
    fn register_user(
        pd: &Pd<Self>,
        range: UserRange,
        access: Access,
    ) -> Result<(Self::Region, Identity)>;

    /// Registers part of the dma-buf behind the calling process's descriptor `fd`.
    fn register_dmabuf(
        pd: &Pd<Self>,
        fd: i32,
        range: UserRange,
        access: Access,
    ) -> Result<(Self::Region, Identity)>;

    /// Changes a process's region in place, or fails and leaves it as it was.
    fn reregister(
        device: &Device<Self>,
        region: &Self::Region,
        change: Change<'_, Self>,
    ) -> Result<Identity>;

    /// Creates a region for fast registration of `entries` pages, or of as many extents if `gaps`.
    fn allocate_region(pd: &Pd<Self>, entries: u32, gaps: bool)
        -> Result<(Self::Region, Identity)>;

    /// Prepares the next fast registration, and returns how many entries it took. Any context.
    fn map_scatter(region: &Self::Region, list: Scatter<'_>) -> Result<u32>;

    /// Ends a region's use. If this succeeds, the region is dropped next.
    fn deregister(device: &Device<Self>, region: &Self::Region) -> Result;

    /// Prefetches `ranges`; with `wait`, before it returns.
    fn advise(pd: &Pd<Self>, advice: Advice, wait: bool, ranges: &[Sge]) -> Result;

    /// The counters of a region, if it is on demand.
    fn odp_counters(device: &Device<Self>, region: &Self::Region) -> Option<OdpCounters>;

    /// Creates an unbound window, and returns it with its key.
    fn allocate_window(pd: &Pd<Self>, kind: WindowType) -> Result<(Self::Window, u32)>;

    /// Destroys a window.
    fn deallocate_window(device: &Device<Self>, window: Self::Window);
}
