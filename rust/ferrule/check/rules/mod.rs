// SPDX-License-Identifier: GPL-2.0

//! The rules. Documentation/checking.rst has a section for each, and selftests/check a program that
//! breaks it.

pub(super) mod atomic_length;
pub(super) mod buffer_changed;
pub(super) mod cq_overrun;
pub(super) mod datagram_length;
pub(super) mod empty_sge;
pub(super) mod inline_length;
pub(super) mod missing_fence;
pub(super) mod path_mtu;
pub(super) mod queue_race;
pub(super) mod rd_atomic;
pub(super) mod released;
pub(super) mod service_level;
pub(super) mod sq_drain;
pub(super) mod sq_overrun;
pub(super) mod stale_mr;
pub(super) mod window_length;
