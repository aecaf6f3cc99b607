// SPDX-License-Identifier: GPL-2.0

//! Memory cgroups, for work that a kernel thread does on behalf of a process.
//!
//! C header: [`include/linux/memcontrol.h`](srctree/include/linux/memcontrol.h)

use kernel::{mm::MmWithUser, prelude::*, types::ScopeGuard};

/// A reference to a memory cgroup.
///
/// # Invariants
///
/// The pointer is a result of `get_mem_cgroup_from_mm` that this value owns. It may be null.
pub(super) struct MemCgroup(*mut c_void);

impl MemCgroup {
    /// The cgroup that pays for the pages of `mm`.
    pub(super) fn of(mm: &MmWithUser) -> Self {
        // SAFETY: The address space is live.
        Self(unsafe { bindings::get_mem_cgroup_from_mm(mm.as_raw()) })
    }

    /// Runs `f` with its allocations charged to this cgroup.
    pub(super) fn charged<R>(&self, f: impl FnOnce() -> R) -> R {
        // SAFETY: The reference outlives the setting.
        let previous = unsafe { bindings::set_active_memcg(self.0) };
        let _restore = ScopeGuard::new(|| {
            // SAFETY: Whoever made the previous setting is still waiting for us to return.
            unsafe { bindings::set_active_memcg(previous) };
        });
        f()
    }
}

impl Drop for MemCgroup {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::mem_cgroup_put(self.0) };
    }
}
