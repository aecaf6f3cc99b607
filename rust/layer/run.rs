// SPDX-License-Identifier: GPL-2.0

//! This process's place in a run, which is one checked command with all of its processes.
//!
//! They share the directory that this library was loaded from, and each has an id in the file
//! `records` there.

use crate::process::{
    self,
    files::{Buffer, Path},
    linker,
};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What tells a process from all others of the run, even from one that has had its pid.
pub(crate) type Id = Buffer<48>;

/// When the process made its first verb, or was forked.
static STARTED: AtomicU64 = AtomicU64::new(0);

/// The id of this process. It takes no lock, as an exit may interrupt a verb that holds one.
pub(crate) fn id() -> Id {
    Id::format(format_args!("{}-{}", process::pid(), STARTED.load(Relaxed)))
}

/// Gives this process its id, at its first verb or after a fork.
pub(crate) fn new_id() -> Id {
    STARTED.store(process::now(), Relaxed);
    id()
}

/// The path of a file in the run's directory.
pub(crate) fn path(name: &str) -> Path {
    let own = linker::own_path();
    let directory = own
        .iter()
        .rposition(|byte| *byte == b'/')
        .map_or(0, |slash| slash + 1);
    Path::of(&[&own[..directory], name.as_bytes()])
}
