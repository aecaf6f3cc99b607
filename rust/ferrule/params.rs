// SPDX-License-Identifier: GPL-2.0

//! Module parameters.

use crate::limits;
use kernel::{page::PAGE_SIZE, prelude::*};

rdma::module_params! {
    LOCAL_COPY("local_copy"): Number = 1,
        "Copy once between queue pairs of one device instead of sending packets (default 1)";
    GSO("gso"): Number = 1,
        "Hand packets to the network stack in trains (default 1)";
    ATS("ats"): Number = 0,
        "Emulate the ATS capability (default 0)";
    ATS_PCI("ats_pci"): Text = c"",
        "Take the ATS capability from this PCI function, such as 0000:00:04.0";
    ATS_KERNEL_KEYS("ats_kernel_keys"): Number = 0,
        "Give ATS to the DMA key and fast-registration keys too (default 0)";
    MAX_SEG_SIZE("max_seg_size"): Number = limits::MAX_SEGMENT,
        "Longest DMA segment and longest SGE, in bytes (default 2147483648)";
    KEY_CACHE_MAX("key_cache_max"): Number = 4096,
        "Most idle keys that a link's cache keeps (default 4096)";
}

/// Refuses values that mean nothing, and says which.
pub(crate) fn check() -> Result {
    for (name, switch) in [
        ("local_copy", &LOCAL_COPY),
        ("gso", &GSO),
        ("ats", &ATS),
        ("ats_kernel_keys", &ATS_KERNEL_KEYS),
    ] {
        if switch.get() > 1 {
            pr_err!("{} must be 0 or 1\n", name);
            return Err(EINVAL);
        }
    }
    let size = MAX_SEG_SIZE.get();
    if size == 0 || size > limits::MAX_SEGMENT || size as usize % PAGE_SIZE != 0 {
        pr_err!(
            "max_seg_size must be a multiple of {} from {} to {}\n",
            PAGE_SIZE,
            PAGE_SIZE,
            limits::MAX_SEGMENT
        );
        return Err(EINVAL);
    }
    Ok(())
}
