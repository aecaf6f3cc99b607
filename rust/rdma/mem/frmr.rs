// SPDX-License-Identifier: GPL-2.0

//! The RDMA core's cache of memory keys, the FRMR pools.
//!
//! The core sorts a driver's idle handles into pools, ages them, and lets the administrator list
//! and pin them. What a handle stands for is the driver's business.
//!
//! C header: [`include/rdma/frmr_pools.h`](srctree/include/rdma/frmr_pools.h)

use super::base_of;
use crate::verbs::{Access, Device, Provider};
use core::{marker::PhantomData, slice};
use kernel::{
    error::{from_result, to_result},
    prelude::*,
    sync::aref::ARef,
};

/// What the handles of one pool have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PoolKey {
    /// The size of their translation tables.
    pub blocks: usize,
    /// Their access flags.
    pub access: Access,
    /// Whether they use address translation services.
    pub ats: bool,
}

impl PoolKey {
    fn from_raw(raw: &bindings::ib_frmr_key) -> Self {
        Self {
            blocks: raw.num_dma_blocks,
            access: Access::from_bits(raw.access_flags as u32),
            ats: raw.ats() != 0,
        }
    }

    fn to_raw(self) -> bindings::ib_frmr_key {
        let mut raw = bindings::ib_frmr_key {
            num_dma_blocks: self.blocks,
            access_flags: self.access.bits() as c_int,
            ..Default::default()
        };
        raw.set_ats(self.ats.into());
        raw
    }
}

/// What a driver supplies to the pools. Every method may sleep.
pub trait KeyPools: Provider {
    /// Fills `handles` with new handles for the pool `key`: all of them, or none.
    fn create_handles(device: &Device<Self>, key: PoolKey, handles: &mut [u32]) -> Result;

    /// Destroys idle handles.
    fn destroy_handles(device: &Device<Self>, handles: &[u32]);

    /// The pool to pin when the administrator asks for `key`.
    fn pool_to_pin(device: &Device<Self>, key: PoolKey) -> Result<PoolKey>;
}

/// The right to put one handle into the pool that one was taken from.
///
/// The pool counts it as in use until [`Lease::push`] or [`Lease::discard`].
///
/// # Invariants
///
/// `pool` is a pool of the `ib_device` that embeds `device`.
pub struct Lease {
    pool: *mut bindings::ib_frmr_pool,
    device: ARef<kernel::device::Device>,
}

// SAFETY: A pool has its own lock.
unsafe impl Send for Lease {}
// SAFETY: A shared reference gives access to nothing.
unsafe impl Sync for Lease {}

impl Lease {
    /// Takes a handle from the pool `key`, which creates one if it is empty. Sleeps.
    pub fn pop<T: KeyPools>(device: &Device<T>, key: PoolKey) -> Result<(Self, u32)> {
        // SAFETY: The device is live.
        if unsafe { (*device.as_raw()).frmr_pools }.is_null() {
            return Err(EINVAL);
        }
        // The core uses the region only to carry arguments and results, and keeps no pointer to it.
        let mut mr = bindings::ib_mr::default();
        mr.frmr.key = key.to_raw();
        // SAFETY: The device is live, and has pools.
        to_result(unsafe { bindings::ib_frmr_pool_pop(device.as_raw(), &mut mr) })?;
        // INVARIANT: The call found the pool in this device.
        let lease = Self {
            pool: mr.frmr.pool,
            device: base_of(device).into(),
        };
        Ok((lease, mr.frmr.handle))
    }

    /// The arguments for returning to the pool, if it is one of `device`'s and they still exist.
    fn carrier<T: KeyPools>(&self, device: &Device<T>) -> Option<bindings::ib_mr> {
        // SAFETY: The device is live.
        let pools = unsafe { (*device.as_raw()).frmr_pools };
        (core::ptr::eq(base_of(device), &*self.device) && !pools.is_null()).then(|| {
            let mut mr = bindings::ib_mr::default();
            mr.frmr.pool = self.pool;
            mr
        })
    }

    /// Puts `handle` into the pool. If the pool has no room, it destroys the handle. Sleeps.
    pub fn push<T: KeyPools>(self, device: &Device<T>, handle: u32) {
        if let Some(mut mr) = self.carrier(device) {
            mr.frmr.handle = handle;
            // SAFETY: The pool is this device's, and pools are freed only all together.
            unsafe { bindings::ib_frmr_pool_push(device.as_raw(), &mut mr) };
        }
    }

    /// Tells the pool that no handle is coming back.
    pub fn discard<T: KeyPools>(self, device: &Device<T>) {
        if let Some(mut mr) = self.carrier(device) {
            // SAFETY: As in `push`.
            unsafe { bindings::ib_frmr_pool_drop(&mut mr) };
        }
    }
}

/// The table through which the pools call a `T`. They pass a `Device<T>` whose pools exist.
pub struct PoolOps<T> {
    pub(super) table: &'static bindings::ib_frmr_pool_ops,
    driver: PhantomData<fn(T) -> T>,
}

impl<T: KeyPools> PoolOps<T> {
    /// The value for [`MemoryVerbs::KEY_POOLS`](super::MemoryVerbs::KEY_POOLS).
    pub const TABLE: Self = Self {
        table: &bindings::ib_frmr_pool_ops {
            create_frmrs: Some(Self::create),
            destroy_frmrs: Some(Self::destroy),
            build_key: Some(Self::build_key),
        },
        driver: PhantomData,
    };

    /// # Safety
    ///
    /// The core is the caller: `key` is valid and `handles` has room for `count`.
    unsafe extern "C" fn create(
        device: *mut bindings::ib_device,
        key: *mut bindings::ib_frmr_key,
        handles: *mut u32,
        count: u32,
    ) -> c_int {
        // SAFETY: The caller guarantees it. The array is initialised before it is borrowed.
        let (device, key, handles) = unsafe {
            handles.write_bytes(0, count as usize);
            let handles = slice::from_raw_parts_mut(handles, count as usize);
            (Device::from_raw(device), PoolKey::from_raw(&*key), handles)
        };
        from_result(|| T::create_handles(device, key, handles).map(|()| 0))
    }

    /// # Safety
    ///
    /// The core is the caller: `handles` holds `count`.
    unsafe extern "C" fn destroy(device: *mut bindings::ib_device, handles: *mut u32, count: u32) {
        // SAFETY: The caller guarantees it.
        let (device, handles) = unsafe {
            let handles = slice::from_raw_parts(handles, count as usize);
            (Device::from_raw(device), handles)
        };
        T::destroy_handles(device, handles);
    }

    /// # Safety
    ///
    /// The core is the caller: `asked` is valid and `pool` is writable.
    unsafe extern "C" fn build_key(
        device: *mut bindings::ib_device,
        asked: *const bindings::ib_frmr_key,
        pool: *mut bindings::ib_frmr_key,
    ) -> c_int {
        // SAFETY: The caller guarantees it.
        let (device, asked) = unsafe { (Device::from_raw(device), &*asked) };
        from_result(|| {
            // No `PoolKey` has a vendor's part, so nothing would ever draw from such a pool.
            if asked.vendor_key != 0 {
                return Err(EINVAL);
            }
            let key = T::pool_to_pin(device, PoolKey::from_raw(asked))?;
            // SAFETY: The caller guarantees it.
            unsafe { pool.write(key.to_raw()) };
            Ok(0)
        })
    }
}
