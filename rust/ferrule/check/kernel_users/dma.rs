// SPDX-License-Identifier: GPL-2.0

//! What tells the model of DMA mappings and of frees, and for how long.
//!
//! The probes on the DMA API are attached while any link is in the checking mode, or has a PD from
//! then, since a client may map memory before it has a PD. Those on the allocators cost every free
//! of the machine some time, so they are attached only with the first client.

use super::ledger::Ledger;
use crate::{check::Records, memory::Shared};
use ::check::model::{self, Extent};
use kernel::{
    new_mutex,
    page::PAGE_SHIFT,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
};
use rdma::{
    base::{sequence::random, sync::read_once, unsupported},
    soft::probes::{Direction, DmaObserver, DmaProbes},
};

/// How many counters [`Mapped`] has. Pages that are 1 GiB apart share one.
const COUNTERS: usize = 1 << 18;

/// The observer of the probes.
struct Mapped {
    ledger: Arc<Ledger>,
    /// How many mappings touch each page. Nearly all frees are of others, and take no lock.
    counters: KVVec<Atomic<i32>>,
}

impl Mapped {
    fn new(ledger: Arc<Ledger>) -> Result<Arc<Self>> {
        let mut counters = KVVec::with_capacity(COUNTERS, GFP_KERNEL)?;
        while counters.len() < COUNTERS {
            counters.push(Atomic::new(0), GFP_KERNEL)?;
        }
        Ok(Arc::new(Self { ledger, counters }, GFP_KERNEL)?)
    }

    fn counters_of(&self, address: u64, len: usize) -> impl Iterator<Item = &Atomic<i32>> {
        let last = address.saturating_add(len.saturating_sub(1) as u64);
        let pages = (address >> PAGE_SHIFT..=last >> PAGE_SHIFT).take(COUNTERS);
        pages.filter_map(|page| self.counters.get(page as usize % COUNTERS))
    }
}

fn to_model(direction: Direction) -> model::driver::Direction {
    match direction {
        Direction::Both => model::driver::Direction::Both,
        Direction::ToDevice => model::driver::Direction::ToDevice,
        Direction::FromDevice => model::driver::Direction::FromDevice,
    }
}

/// A whole list is one event of the ledger's, which takes one call stack for each event.
impl DmaObserver for Mapped {
    fn mapped(&self, ranges: impl Iterator<Item = (u64, usize)>, direction: Direction) {
        self.ledger.tell(None, |model, seen_by| {
            for (address, len) in ranges {
                for counter in self.counters_of(address, len) {
                    counter.add(1, Relaxed);
                }
                let extent = Extent::new(address, len as u64);
                model.mapped(seen_by, extent, to_model(direction))?;
            }
            Ok(())
        });
    }

    fn unmapped(&self, ranges: impl Iterator<Item = (u64, usize)>, direction: Direction) {
        self.ledger.tell(None, |model, seen_by| {
            for (address, len) in ranges {
                let extent = Extent::new(address, len as u64);
                if model.unmapped(seen_by, extent, to_model(direction))? {
                    for counter in self.counters_of(address, len) {
                        counter.add(-1, Relaxed);
                    }
                }
            }
            Ok(())
        });
    }

    fn minds(&self, address: u64, len: usize) -> bool {
        let mut counters = self.counters_of(address, len);
        counters.any(|counter| read_once(counter) != 0) && !self.ledger.is_held_here()
    }

    fn freeing(&self, address: u64, len: usize) {
        self.ledger.tell(None, |model, seen_by| {
            model.freeing_bytes(seen_by, Extent::new(address, len as u64));
            Ok(())
        });
    }
}

/// A kernel without one of the tracepoints gets the rules that need none.
fn if_supported<T>(probes: Result<T>) -> Result<Option<T>> {
    match probes {
        Err(error) if error == unsupported() => Ok(None),
        probes => probes.map(Some),
    }
}

struct Probes {
    /// How many [`Probing`]s there are.
    holders: usize,
    observer: Arc<Mapped>,
    frees: Option<DmaProbes<Mapped>>,
    mappings: Option<DmaProbes<Mapped>>,
}

/// What the module has for checking kernel users. It does nothing until there is a [`Probing`].
#[pin_data]
pub(crate) struct KernelUsers {
    pub(super) ledger: Arc<Ledger>,
    pub(super) memory: Arc<Shared>,
    /// A kernel user's `wr_id` is a pointer. Findings show a hash of it under this key, as `%p` does.
    pub(super) secret: [u64; 2],
    #[pin]
    probes: Mutex<Option<Probes>>,
}

impl KernelUsers {
    pub(crate) fn new(records: Arc<Records>, memory: Arc<Shared>) -> Result<Arc<Self>> {
        let users = try_pin_init!(Self {
            ledger: Ledger::new(records)?,
            memory,
            secret: [random(), random()],
            probes <- new_mutex!(None),
        });
        Arc::pin_init(users, GFP_KERNEL)
    }

    fn start(&self) -> Result<Probes> {
        let observer = Mapped::new(self.ledger.clone())?;
        let mappings = if_supported(DmaProbes::of_mappings(self.memory.dma(), observer.clone()))?;
        self.ledger.open()?;
        self.ledger.tell(None, |model, _| {
            model.limit_segments(self.memory.max_segment);
            if mappings.is_some() {
                model.follow_mappings();
            }
            Ok(())
        });
        if mappings.is_none() {
            pr_info!("this kernel lacks the DMA tracepoints, so mappings are not checked\n");
        }
        Ok(Probes {
            holders: 0,
            observer,
            frees: None,
            mappings,
        })
    }
}

/// Keeps the model and the probes on the DMA API. Making and dropping one sleeps.
pub(crate) struct Probing(Arc<KernelUsers>);

impl Probing {
    pub(crate) fn new(users: &Arc<KernelUsers>) -> Result<Self> {
        let mut guard = users.probes.lock();
        let probes = match &mut *guard {
            Some(probes) => probes,
            none => none.insert(users.start()?),
        };
        probes.holders += 1;
        Ok(Self(users.clone()))
    }

    /// Attaches the probes on the allocators too, for as long as the others stay.
    pub(super) fn follow_frees(&self) -> Result {
        if let Some(probes) = &mut *self.0.probes.lock() {
            if probes.mappings.is_some() && probes.frees.is_none() {
                let frees = DmaProbes::of_frees(self.0.memory.dma(), probes.observer.clone());
                probes.frees = if_supported(frees)?;
            }
        }
        Ok(())
    }
}

impl Drop for Probing {
    fn drop(&mut self) {
        let mut guard = self.0.probes.lock();
        if let Some(probes) = &mut *guard {
            probes.holders -= 1;
            if probes.holders == 0 {
                *guard = None;
                self.0.ledger.close();
            }
        }
    }
}
