// SPDX-License-Identifier: GPL-2.0

//! PCIe address translation services.
//!
//! C header: [`include/linux/pci-ats.h`](srctree/include/linux/pci-ats.h)

use kernel::prelude::*;

/// Whether ATS is enabled on the PCI function `name`, such as `0000:00:04.0`.
///
/// Fails with `ENODEV` if there is no such function.
#[cfg(CONFIG_PCI_ATS)]
pub fn pci_ats_enabled(name: &CStr) -> Result<bool> {
    // SAFETY: `name` is a C string.
    let device = unsafe { bindings::pci_find_by_name(name.as_char_ptr()) };
    if device.is_null() {
        return Err(ENODEV);
    }
    // SAFETY: It is a PCI function, to which the search took a reference.
    unsafe {
        let enabled = bindings::pci_ats_enabled(device);
        kernel::bindings::put_device(device);
        Ok(enabled)
    }
}

/// Fails with `ENODEV`, as the kernel lacks `CONFIG_PCI_ATS`.
#[cfg(not(CONFIG_PCI_ATS))]
pub fn pci_ats_enabled(_: &CStr) -> Result<bool> {
    Err(ENODEV)
}
