// SPDX-License-Identifier: GPL-2.0

//! The adapter.

pub(crate) mod counters;
pub(crate) mod limits;

use crate::ids::PdId;

/// One link.
pub(crate) struct Adapter {
    pub(crate) memory: kernel::sync::Arc<crate::memory::Memory>,
}

/// A protection domain.
pub(crate) struct Domain {
    pub(crate) id: PdId,
}

impl rdma::verbs::Provider for Adapter {
    type Pd = Domain;
}
