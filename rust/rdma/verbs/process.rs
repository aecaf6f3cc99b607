// SPDX-License-Identifier: GPL-2.0

//! Who is calling a verb.

use kernel::prelude::*;

/// `TASK_COMM_LEN`.
const NAME_SIZE: usize = 16;

/// The number and the name that a process had at one time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Process {
    pid: i32,
    name: [u8; NAME_SIZE],
}

impl Process {
    /// The calling process, or `None` for a kernel thread or for a process that is exiting.
    pub fn current() -> Option<Self> {
        let task = current!();
        task.mm()?;
        let (leader, mut name) = (task.group_leader(), [0; NAME_SIZE]);
        // SAFETY: The task is live, and `name` has that many bytes.
        unsafe { bindings::copy_task_comm(name.as_mut_ptr(), NAME_SIZE, leader.as_ptr()) };
        let pid = leader.pid();
        Some(Self { pid, name })
    }

    /// Its number in the initial PID namespace.
    pub fn pid(&self) -> i32 {
        self.pid
    }

    /// Its name, which it chose itself: up to 15 bytes of any value but zero.
    pub fn name(&self) -> &[u8] {
        self.name
            .split(|byte| *byte == 0)
            .next()
            .unwrap_or_default()
    }
}
