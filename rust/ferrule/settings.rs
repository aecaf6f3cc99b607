// SPDX-License-Identifier: GPL-2.0

//! What root can choose for each link. Module parameters give the defaults.

use crate::params;
use kernel::sync::atomic::{Atomic, Relaxed};

/// The settings of one link.
pub(crate) struct Settings {
    local_copy: Atomic<u32>,
    gso: Atomic<u32>,
    key_cache_max: Atomic<u32>,
}

impl Settings {
    pub(crate) fn new() -> Self {
        Self {
            local_copy: Atomic::new(params::LOCAL_COPY.get()),
            gso: Atomic::new(params::GSO.get()),
            key_cache_max: Atomic::new(params::KEY_CACHE_MAX.get()),
        }
    }

    /// Whether queue pairs of this link copy to each other instead of sending packets.
    #[inline]
    pub(crate) fn local_copy(&self) -> bool {
        self.local_copy.load(Relaxed) != 0
    }

    /// Whether packets may cross the network stack in GSO batches.
    #[inline]
    pub(crate) fn gso(&self) -> bool {
        self.gso.load(Relaxed) != 0
    }

    /// The most idle keys that the cache keeps.
    pub(crate) fn key_cache_max(&self) -> u32 {
        self.key_cache_max.load(Relaxed)
    }
}
