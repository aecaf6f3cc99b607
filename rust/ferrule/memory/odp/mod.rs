// SPDX-License-Identifier: GPL-2.0

//! On-demand regions. An implicit one is simply the longest: its table is as sparse as any other's.

mod advise;
mod handler;
mod streams;

pub(super) use handler::{handle, prefetch, step};
pub(super) use streams::{PageFault, Streams};

use super::{fault::Job, key::Grant, pager::PagerRef, refusal::Rule, Ask, Denied, Memory};
use crate::{
    counters::{Counter, Counters},
    ids::Key,
};
use core::ops::Range;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use rdma::{
    base::sync::Bh,
    mem::{trace, Observer, OdpCounters, Section, Subscription, View},
    verbs::AccessFlag,
};

/// What a region counts, each also in a counter of its link.
#[derive(Clone, Copy)]
enum Event {
    FaultedPages,
    Faults,
    InvalidatedPages,
    Invalidations,
    PrefetchedPages,
}

/// The part of a region that faults and invalidations use. It may outlive the region.
pub(super) struct Odp {
    key: Key,
    /// A virtual address plus this, wrapping, is its address under the key.
    to_iova: u64,
    writable: bool,
    events: [Atomic<u64>; 5],
    counters: Arc<Counters>,
}

impl Odp {
    fn count(&self, event: Event, count: usize) {
        let counter = match event {
            Event::FaultedPages => Counter::PageFaults,
            Event::Faults => Counter::PageFaultsHandled,
            Event::InvalidatedPages => Counter::PageInvalidations,
            Event::Invalidations => Counter::PageInvalidationsHandled,
            Event::PrefetchedPages => Counter::PagePrefetch,
        };
        self.events[event as usize].add(count as u64, Relaxed);
        self.counters.add(counter, count as u64);
    }

    fn iova(&self, address: usize) -> u64 {
        self.to_iova.wrapping_add(address as u64)
    }
}

impl Observer for Odp {
    fn invalidated(&self, range: Range<usize>, pages: usize) {
        self.count(Event::Invalidations, 1);
        self.count(Event::InvalidatedPages, pages);
        trace::invalidate(
            self.key.0,
            self.iova(range.start),
            range.len() as u64,
            pages as u64,
        );
    }
}

pub(super) struct OdpRegion {
    subscription: Subscription<Odp>,
    /// The virtual address of the first byte.
    start: usize,
    pager: PagerRef,
}

impl OdpRegion {
    /// Follows the calling process's addresses from `start`, whose end the caller has checked.
    pub(super) fn new(memory: &Memory, grant: &Grant, start: usize) -> Result<Self> {
        let odp = Odp {
            key: grant.key,
            to_iova: grant.iova.wrapping_sub(start as u64),
            writable: grant.access.contains(AccessFlag::LocalWrite),
            events: [const { Atomic::new(0) }; 5],
            counters: memory.counters.clone(),
        };
        Ok(Self {
            pager: memory.shared.pagers.of_current_process()?,
            subscription: Subscription::new(start..start + grant.length as usize, odp)?,
            start,
        })
    }

    #[inline]
    pub(super) fn view<'s>(
        &'s self,
        bh: &Bh,
        section: &'s Section<'_>,
        ask: &Ask,
    ) -> Result<View<'s>, Denied> {
        let address = self.start + ask.offset as usize;
        let view = self
            .subscription
            .mirror()
            .view(section, address, ask.len, ask.write);
        view.ok_or_else(|| self.fault(bh, address, ask))
    }

    #[cold]
    fn fault(&self, bh: &Bh, address: usize, ask: &Ask) -> Denied {
        let mirror = self.subscription.mirror();
        let bounds = mirror.range();
        if !bounds.contains(&address) {
            return Denied::Refused(ask.refuse(Rule::NotMapped));
        }
        let demand = PageFault::exactly(address, ask.len.min(bounds.end - address), ask.write);
        let fault = self
            .pager
            .streams
            .lock(bh)
            .widen(mirror.key, demand, ask.wanted, &bounds);
        Denied::Fault(self.pager.fault(bh, Job::Pages(mirror.clone(), fault), ask))
    }

    pub(super) fn is_writable(&self) -> bool {
        self.subscription.mirror().writable
    }

    pub(super) fn resident(&self) -> usize {
        self.subscription.mirror().resident()
    }

    pub(super) fn counters(&self) -> OdpCounters {
        let read = |event: Event| self.subscription.mirror().events[event as usize].load(Relaxed);
        OdpCounters {
            faults: read(Event::FaultedPages),
            faults_handled: read(Event::Faults),
            invalidations: read(Event::InvalidatedPages),
            invalidations_handled: read(Event::Invalidations),
            prefetch: read(Event::PrefetchedPages),
        }
    }
}
