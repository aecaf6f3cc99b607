// SPDX-License-Identifier: GPL-2.0

//! One pager for each process that has regions which can fault.

use super::pager::Pager;
use core::ops::Deref;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    task::Pid,
};
use rdma::base::work::WorkQueue;

struct Process {
    pid: Pid,
    regions: usize,
    pager: Arc<Pager>,
}

/// The pagers of the processes that have regions which can fault.
#[pin_data]
pub(crate) struct Pagers {
    #[pin]
    processes: Mutex<KVec<Process>>,
    workers: Arc<WorkQueue>,
}

impl Pagers {
    pub(crate) fn new(workers: Arc<WorkQueue>) -> Result<Arc<Self>> {
        let this = pin_init!(Self {
            processes <- new_mutex!(KVec::new()),
            workers,
        });
        Arc::pin_init(this, GFP_KERNEL)
    }

    pub(crate) fn of_current_process(self: &Arc<Self>) -> Result<PagerRef> {
        let pid = current!().group_leader().pid();
        let mut processes = self.processes.lock();
        let pager = match processes.iter_mut().find(|process| process.pid == pid) {
            Some(process) => {
                process.regions += 1;
                process.pager.clone()
            }
            None => {
                let pager = Pager::new(self.workers.clone())?;
                let process = Process {
                    pid,
                    regions: 1,
                    pager: pager.clone(),
                };
                processes.push(process, GFP_KERNEL)?;
                pager
            }
        };
        Ok(PagerRef {
            pager,
            pagers: self.clone(),
        })
    }
}

/// A region's share of its process's pager. Dropping it sleeps.
pub(crate) struct PagerRef {
    pager: Arc<Pager>,
    pagers: Arc<Pagers>,
}

impl Deref for PagerRef {
    type Target = Arc<Pager>;

    fn deref(&self) -> &Arc<Pager> {
        &self.pager
    }
}

impl Drop for PagerRef {
    fn drop(&mut self) {
        self.pagers.processes.lock().retain(|process| {
            process.regions -= usize::from(Arc::ptr_eq(&process.pager, &self.pager));
            process.regions != 0
        });
    }
}
