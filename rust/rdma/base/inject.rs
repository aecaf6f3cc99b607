// SPDX-License-Identifier: GPL-2.0

//! Points at which the kernel's fault-injection framework can strike.
//!
//! Without `CONFIG_FAULT_INJECTION_DEBUG_FS` they compile to nothing.
//!
//! C header: [`include/linux/fault-inject.h`](srctree/include/linux/fault-inject.h)

pub use imp::{Exposed, FaultPoint};

#[cfg(CONFIG_FAULT_INJECTION_DEBUG_FS)]
mod imp {
    use core::ptr::null_mut;
    use kernel::{error::from_err_ptr, prelude::*, sync::atomic::*, types::Opaque};

    /// One kind of failure, with the framework's usual knobs. It is off until root turns it on.
    pub struct FaultPoint {
        attr: Opaque<bindings::fault_attr>,
        exposed: AtomicFlag,
    }

    // SAFETY: The framework lets its attributes be read and written from any context.
    unsafe impl Sync for FaultPoint {}

    impl FaultPoint {
        /// Creates a point that never strikes.
        #[expect(clippy::new_without_default)]
        pub const fn new() -> Self {
            Self {
                attr: Opaque::zeroed(),
                exposed: AtomicFlag::new(false),
            }
        }

        /// Whether to fail this time. While the point is off, this is one load.
        #[inline]
        pub fn strikes(&self) -> bool {
            // SAFETY: Only an initialised attribute has a probability.
            self.may_strike() && unsafe { bindings::should_fail(self.attr.get(), 1) }
        }

        /// Whether the point is on.
        #[inline]
        pub fn may_strike(&self) -> bool {
            // SAFETY: The attribute is zeroed or initialised. The read is a `READ_ONCE`.
            unsafe { (&raw const (*self.attr.get()).probability).read_volatile() != 0 }
        }

        /// Shows the knobs in `parent/name` of debugfs, if `parent` exists. Later calls do nothing.
        pub fn expose(&'static self, parent: &CStr, name: &CStr) -> Exposed {
            if self.exposed.xchg(true, Full) {
                return Exposed(null_mut());
            }
            // SAFETY: `parent` is a C string.
            let parent = unsafe { bindings::debugfs_lookup(parent.as_char_ptr(), null_mut()) };
            if parent.is_null() {
                return Exposed(null_mut());
            }
            // SAFETY: The attribute is static and no file shows it yet. We hold a reference to the
            // parent, which we then give back.
            let dir = unsafe {
                let attr = self.attr.get();
                bindings::fault_attr_init(attr);
                // A stack dump for each failure would flood the log.
                (*attr).verbose = 0;
                let dir = bindings::fault_create_debugfs_attr(name.as_char_ptr(), parent, attr);
                bindings::dput(parent);
                dir
            };
            // INVARIANT: The framework took a reference for the attribute and never drops it.
            Exposed(from_err_ptr(dir).unwrap_or(null_mut()))
        }
    }

    /// The directory of a [`FaultPoint`]; dropping it removes the directory.
    ///
    /// # Invariants
    ///
    /// The pointer is null or a debugfs directory to which this value holds a reference.
    pub struct Exposed(*mut bindings::dentry);

    // SAFETY: A directory may be removed from any thread.
    unsafe impl Send for Exposed {}
    // SAFETY: A shared reference gives access to nothing.
    unsafe impl Sync for Exposed {}

    impl Drop for Exposed {
        fn drop(&mut self) {
            // SAFETY: By the invariant; both calls accept null.
            unsafe {
                bindings::debugfs_remove(self.0);
                bindings::dput(self.0);
            }
        }
    }
}

#[cfg(not(CONFIG_FAULT_INJECTION_DEBUG_FS))]
mod imp {
    use kernel::prelude::*;

    /// One kind of failure, which this kernel cannot inject.
    pub struct FaultPoint;

    /// Stands for a directory that this kernel does not have.
    pub struct Exposed;

    impl FaultPoint {
        /// Creates the point.
        #[expect(clippy::new_without_default)]
        pub const fn new() -> Self {
            Self
        }

        /// Always false.
        #[inline]
        pub fn strikes(&self) -> bool {
            false
        }

        /// The point is never on.
        #[inline]
        pub fn may_strike(&self) -> bool {
            false
        }

        /// Shows nothing.
        pub fn expose(&'static self, _parent: &CStr, _name: &CStr) -> Exposed {
            Exposed
        }
    }
}
