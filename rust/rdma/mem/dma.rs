// SPDX-License-Identifier: GPL-2.0

//! The device that the DMA API maps memory for.
//!
//! C header: [`include/linux/dma-mapping.h`](srctree/include/linux/dma-mapping.h)

use super::{unsupported, View};
use core::ptr::NonNull;
use kernel::{
    device::Device,
    error::{from_err_ptr, to_result},
    page::PAGE_SIZE,
    prelude::*,
};

/// The most that one view of DMA addresses covers. Holes in the memory map are far larger, so two
/// valid ends prove a valid middle.
const MAX_VIEW: usize = 1 << 20;

/// A platform device with a 64-bit mask, whose DMA addresses a CPU can translate back.
///
/// Dropping it sleeps.
///
/// # Invariants
///
/// The pointer is a registered platform device that this value owns, and its DMA is direct.
pub struct DmaDevice(NonNull<bindings::platform_device>);

// SAFETY: A platform device may be used and unregistered from any thread.
unsafe impl Send for DmaDevice {}
// SAFETY: As above.
unsafe impl Sync for DmaDevice {}

impl DmaDevice {
    /// Registers the device `name`, whose segments are `max_segment` bytes at most.
    ///
    /// Fails with `EOPNOTSUPP` if an IOMMU or the architecture would translate its addresses.
    pub fn new(name: &'static CStr, max_segment: u32) -> Result<Self> {
        if (max_segment as usize) < PAGE_SIZE {
            return Err(EINVAL);
        }
        // SAFETY: `name` is a C string.
        let raw = unsafe { bindings::dma_device_register(name.as_char_ptr(), max_segment) };
        // INVARIANT: It was just registered, and is returned only if its DMA is direct.
        let this = Self(NonNull::new(from_err_ptr(raw)?).ok_or(ENOMEM)?);
        // SAFETY: The device is live.
        if unsafe { bindings::dma_is_translated(this.as_raw()) } {
            return Err(unsupported());
        }
        Ok(this)
    }

    /// The `struct device`.
    #[inline]
    pub fn as_raw(&self) -> *mut bindings::device {
        // SAFETY: By the invariant the pointer is valid.
        unsafe { &raw mut (*self.0.as_ptr()).dev }
    }

    /// Whether every mapping goes through a bounce buffer, as under `swiotlb=force`.
    pub fn is_bounced(&self) -> bool {
        // SAFETY: The device is live.
        unsafe { bindings::dma_is_bounced(self.as_raw()) }
    }

    /// The memory at a DMA address, up to 1 MiB of it, or `None` if there is no memory there.
    ///
    /// This is the device doing DMA, and it is safe in the sense that writing an address into a
    /// real device's descriptor is: the kernel client that mapped the address vouches for it, and
    /// the driver must pass on no address from anyone else.
    #[inline]
    pub fn view(&self, address: u64, len: usize, write: bool) -> Option<View<'_>> {
        let len = len.min(MAX_VIEW);
        if len == 0 {
            return Some(View::empty());
        }
        // SAFETY: The device is live and direct, and the length is as the shim wants it.
        let memory = unsafe { bindings::dma_to_virt(self.as_raw(), address, len) };
        // SAFETY: The range is in the linear map, and its owner gave it to this device.
        (!memory.is_null()).then(|| unsafe { View::linear(memory.expose_provenance(), len, write) })
    }
}

impl AsRef<Device> for DmaDevice {
    fn as_ref(&self) -> &Device {
        // SAFETY: The registration holds a reference for as long as `self` lives.
        unsafe { Device::from_raw(self.as_raw()) }
    }
}

impl Drop for DmaDevice {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::platform_device_unregister(self.0.as_ptr()) };
    }
}

/// Whether ATS is enabled on the PCI function `name`, such as `0000:00:04.0`.
///
/// Fails with `ENODEV` if there is no such function, or the kernel lacks `CONFIG_PCI_ATS`.
pub fn pci_ats_enabled(name: &CStr) -> Result<bool> {
    // SAFETY: `name` is a C string.
    let enabled = unsafe { bindings::pci_ats_enabled(name.as_char_ptr()) };
    to_result(enabled).map(|()| enabled != 0)
}
