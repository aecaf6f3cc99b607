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
        LocalWrite = 1 << 0,
        /// A peer may write.
        RemoteWrite = 1 << 1,
        /// A peer may read.
        RemoteRead = 1 << 2,
        /// A peer may use atomic operations.
        RemoteAtomic = 1 << 3,
        /// Windows may be bound to the region.
        WindowBind = 1 << 4,
        /// Addresses are offsets from the start.
        ZeroBased = 1 << 5,
        /// Pages are faulted in, not pinned.
        OnDemand = 1 << 6,
        /// The memory is promised to be hugetlb pages.
        HugeTlb = 1 << 7,
        /// A peer may flush to global visibility.
        FlushGlobal = 1 << 8,
        /// A peer may flush to persistence.
        FlushPersistent = 1 << 9,
        /// Writes may land out of order.
        RelaxedOrdering = 1 << 20,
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
