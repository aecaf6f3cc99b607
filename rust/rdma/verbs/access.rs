// SPDX-License-Identifier: GPL-2.0

//! Access flags of regions, windows and queue pairs.

kernel::impl_flags!(
    /// A set of [`AccessFlag`]s.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Access(u32);

    /// One of `enum ib_access_flags`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum AccessFlag {
        /// The adapter may write the memory for its owner.
        LocalWrite = bindings::IB_ACCESS_LOCAL_WRITE,
        /// A peer may write.
        RemoteWrite = bindings::IB_ACCESS_REMOTE_WRITE,
        /// A peer may read.
        RemoteRead = bindings::IB_ACCESS_REMOTE_READ,
        /// A peer may use atomic operations.
        RemoteAtomic = bindings::IB_ACCESS_REMOTE_ATOMIC,
        /// Windows may be bound to the region.
        WindowBind = bindings::IB_ACCESS_MW_BIND,
        /// Addresses are offsets from the start.
        ZeroBased = bindings::IB_ZERO_BASED,
        /// Pages are faulted in, not pinned.
        OnDemand = bindings::IB_ACCESS_ON_DEMAND,
        /// The memory is promised to be hugetlb pages.
        HugeTlb = bindings::IB_ACCESS_HUGETLB,
        /// A peer may flush to global visibility.
        FlushGlobal = bindings::IB_ACCESS_FLUSH_GLOBAL,
        /// A peer may flush to persistence.
        FlushPersistent = bindings::IB_ACCESS_FLUSH_PERSISTENT,
        /// Writes may land out of order.
        RelaxedOrdering = bindings::IB_ACCESS_RELAXED_ORDERING,
    }
);

impl Access {
    /// The known flags among `bits`.
    #[inline]
    pub const fn from_bits(bits: u32) -> Self {
        Self(bits & Self::all_bits())
    }

    /// The flags as C has them.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.0
    }
}
