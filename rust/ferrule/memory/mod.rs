// SPDX-License-Identifier: GPL-2.0

//! The memory subsystem, and the one door to it.
//!
//! The transport names a key, an address, a length and a need. It gets a [`Hold`] on the bytes, a
//! [`Fault`] to wait for, or a [`Refusal`], and never learns what kind of region is behind the key.
//! Whatever takes a [`Bh`] is atomic. Documentation/odp.rst has the lock order.

mod access;
mod ats;
mod cache;
mod dmabuf;
mod fast_reg;
mod fault;
mod fifo;
mod key;
mod listing;
mod odp;
mod pager;
mod refusal;
mod region;
mod register;
mod services;
mod table;
mod translation;
mod verbs;
mod window;

pub(crate) use access::{Accessor, Bind, FastReg, Need, Range};
pub(crate) use fault::{Fault, Wake};
pub(crate) use refusal::Refusal;
pub(crate) use services::{Services, Shared};

use crate::{
    counters::Counters,
    ids::{Iova, Key},
    limits,
    settings::Settings,
};
use cache::Cache;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{atomic::Atomic, Arc, Mutex},
};
use rdma::{
    base::{sync::Bh, Span},
    mem::{Held, Section, Shrinker, User, View},
    verbs::AccessFlag,
};
use refusal::{Action, Rule};
use region::{Backing, Region};
use translation::Translations;

/// Why there is no [`Hold`].
pub(crate) enum Denied {
    Refused(Refusal),
    Fault(Fault),
}

/// Proof that an access is allowed and that its pages stay where they are.
///
/// Deregistration and invalidation spin while it lives, so it is for one copy.
pub(crate) struct Hold<'a> {
    held: Held<'a>,
    relaxed: bool,
}

impl Hold<'_> {
    #[inline]
    pub(crate) fn len(&self) -> u32 {
        self.held.len() as u32
    }

    /// Whether the region was registered with relaxed ordering, so that writes may land out of
    /// order.
    #[inline]
    #[allow(dead_code)]
    pub(crate) fn is_relaxed(&self) -> bool {
        self.relaxed
    }

    /// The longest contiguous run from `offset`, or `None` at the end.
    #[inline]
    pub(crate) fn span(&self, offset: u32) -> Option<Span<'_>> {
        self.held.span(offset as usize)
    }
}

/// An access that has passed every check.
struct Admitted<'s> {
    /// The region itself, if the key was a window's.
    region: &'s Region,
    offset: u64,
    /// Keeps an invalidation of the key waiting.
    user: Option<User<'s>>,
}

/// What a backing is asked for: `len` bytes at `offset`, of the `wanted` that the transfer has
/// left.
#[derive(Clone, Copy)]
struct Ask {
    offset: u64,
    len: usize,
    wanted: usize,
    write: bool,
    /// What to say if the memory turns out not to be there.
    refusal: (Range, Need),
}

impl Ask {
    #[cold]
    fn refuse(&self, rule: Rule) -> Refusal {
        Refusal::access(self.refusal.0, self.refusal.1, rule)
    }
}

/// The keys of one link.
#[pin_data]
pub(crate) struct Memory {
    table: table::Table,
    cache: Arc<Cache>,
    translations: Arc<Translations>,
    shared: Arc<Shared>,
    counters: Arc<Counters>,
    regions: register::Quota,
    windows: register::Quota,
    /// How many type 2 windows are bound.
    tied_windows: Atomic<i32>,
    #[pin]
    shrinker: Mutex<Option<Shrinker<Cache>>>,
}

impl Memory {
    pub(crate) fn new(
        shared: Arc<Shared>,
        counters: Arc<Counters>,
        settings: Arc<Settings>,
    ) -> Result<Arc<Self>> {
        let table = table::Table::new()?;
        let cache = Cache::new(settings.key_cache_max(), counters.clone())?;
        let translations = Translations::new(shared.ats.capable, counters.clone())?;
        let shrinker = Shrinker::register(c"ferrule-keys", cache.clone())?;
        let memory = pin_init!(Self {
            table,
            cache,
            translations,
            shared,
            counters,
            regions: register::Quota::new(limits::MAX_MR),
            windows: register::Quota::new(limits::MAX_MW),
            tied_windows: Atomic::new(0),
            shrinker <- new_mutex!(Some(shrinker)),
        });
        Arc::pin_init(memory, GFP_KERNEL)
    }

    /// Does the part of tearing down that sleeps, so that the last reference may go anywhere.
    pub(crate) fn stop(&self) {
        let shrinker = self.shrinker.lock().take();
        drop(shrinker);
    }

    /// The longest SGE, which is the DMA device's longest segment.
    #[inline]
    pub(crate) fn max_sge_len(&self) -> u32 {
        self.shared.max_segment
    }

    #[inline]
    fn admit<'s>(
        &'s self,
        bh: &Bh,
        section: &'s Section<'_>,
        accessor: &Accessor,
        range: Range,
        need: Need,
    ) -> Result<Admitted<'s>, Refusal> {
        let Some(region) = self.table.get(section, range.key) else {
            return Err(Refusal::access(range, need, Rule::NoSuchKey));
        };
        let (offset, user) = match &region.backing {
            Backing::Window(window) => {
                return self.admit_window(bh, section, window, accessor, range, need);
            }
            Backing::Fast(fast) => {
                let (offset, user) = fast.admit(accessor.pd, range, need)?;
                (offset, Some(user))
            }
            Backing::Dma if !accessor.kernel => {
                return Err(Refusal::access(range, need, Rule::KernelOnly));
            }
            _ => (region.grant.admit(accessor.pd, range, need)?, None),
        };
        Ok(Admitted {
            region,
            offset,
            user,
        })
    }

    /// Checks key, variant, domain, bounds and rights, but not residency.
    pub(crate) fn check(
        &self,
        bh: &Bh,
        accessor: &Accessor,
        range: Range,
        need: Need,
    ) -> Result<(), Refusal> {
        let section = Section::enter(bh);
        let admitted = self.admit(bh, &section, accessor, range, need);
        admitted.map(drop)
    }

    /// Checks all of `range`, then holds from 1 to `max` of its first bytes; none if it has none.
    ///
    /// If the first byte is not resident this starts a fault, to which the whole range is a hint.
    pub(crate) fn hold<'a>(
        &'a self,
        bh: &'a Bh,
        accessor: &Accessor,
        range: Range,
        need: Need,
        max: u32,
    ) -> Result<Hold<'a>, Denied> {
        let mut relaxed = false;
        let held = Held::new(bh, self, |this, section| {
            let admitted = this
                .admit(bh, section, accessor, range, need)
                .map_err(Denied::Refused)?;
            relaxed = (admitted.region.grant.access).contains(AccessFlag::RelaxedOrdering);
            let ask = Ask {
                offset: admitted.offset,
                len: range.len.min(max).min(limits::MAX_HOLD) as usize,
                wanted: range.len as usize,
                write: need.writes(),
                refusal: (range, need),
            };
            let view = this.view(bh, section, admitted.region, &ask)?;
            Ok(match admitted.user {
                Some(user) => view.used_by(user),
                None => view,
            })
        });
        held.map(|held| Hold { held, relaxed })
    }

    #[inline]
    fn view<'s>(
        &'s self,
        bh: &Bh,
        section: &'s Section<'_>,
        region: &'s Region,
        ask: &Ask,
    ) -> Result<View<'s>, Denied> {
        let view = match &region.backing {
            _ if ask.len == 0 => Some(View::empty()),
            Backing::Pinned(pinned) => pinned.view(ask.offset as usize, ask.len, ask.write),
            Backing::Odp(odp) => return odp.view(bh, section, ask),
            Backing::Dmabuf(dmabuf) => return dmabuf.view(bh, section, ask),
            Backing::Fast(_) | Backing::Dma => self.kernel_view(bh, region, ask),
            Backing::Window(_) => None,
        };
        view.ok_or_else(|| Denied::Refused(ask.refuse(Rule::NoMemoryThere)))
    }

    /// Carries out LOCAL_INV, or the invalidation of a SEND if `remote`. No [`Hold`] may be alive.
    pub(crate) fn invalidate(
        &self,
        bh: &Bh,
        accessor: &Accessor,
        key: Key,
        remote: bool,
    ) -> Result<(), Refusal> {
        let section = Section::enter(bh);
        let region = self.table.get(&section, key);
        let result = match region.map(|region| (region, &region.backing)) {
            None => Err(Rule::NoSuchKey),
            Some((region, _)) if region.grant.pd != accessor.pd => Err(Rule::OtherDomain),
            Some((region, Backing::Fast(fast))) => {
                let result = fast.invalidate(key, remote);
                self.flush_translations(region);
                result
            }
            Some((_, Backing::Window(window))) => {
                self.invalidate_window(bh, &section, window, accessor, key, remote)
            }
            Some(_) => Err(Rule::NotInvalidatable),
        };
        result.map_err(|rule| Refusal::new(Action::Invalidate, key, Iova(0), 0, rule))
    }

    /// Call it once no hold can be using the key's old translations.
    fn flush_translations(&self, region: &Region) {
        if region.ats {
            self.translations.flush(region.grant.key.index());
        }
    }
}
