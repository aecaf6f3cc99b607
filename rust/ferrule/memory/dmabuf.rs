// SPDX-License-Identifier: GPL-2.0

//! Regions in a dma-buf. Mapping one sleeps, so a buffer that has moved faults as a cold page does.

use super::{
    fault::{Job, PATIENCE_MS},
    key::Grant,
    listing::Footprint,
    pager::PagerRef,
    refusal::Rule,
    translation::{Extent, Translations},
    Ask, Denied, Memory,
};
use crate::counters::{Counter, Counters};
use kernel::{page::PAGE_SIZE, prelude::*, sync::Arc};
use rdma::{
    base::sync::Bh,
    mem::{Dmabuf, Import, Importer, Section, View},
};

/// In the emulated translation cache, each mapping of a buffer has 2^48 bus addresses to itself.
const PLACE_SHIFT: u32 = 48;

pub(super) struct Attached {
    /// The cache and the key's tag there, if the key has the ATS bit.
    ats: Option<(Arc<Translations>, u32)>,
    counters: Arc<Counters>,
}

impl Importer for Attached {
    fn moved(&self) {
        if let Some((translations, tag)) = &self.ats {
            translations.flush(*tag);
        }
        self.counters.inc(Counter::DmabufMoves);
    }
}

/// Maps the buffer where it is now. `EINTR` means that a fence is still pending.
pub(super) fn map(buffer: &Dmabuf<Attached>) -> Result {
    let segments = buffer.map(PATIENCE_MS)?;
    buffer.counters.add(Counter::DmaSegments, segments.into());
    Ok(())
}

pub(super) struct DmabufRegion {
    import: Import<Attached>,
    /// Where in the buffer the region starts.
    start: u64,
    pager: PagerRef,
}

impl DmabufRegion {
    pub(super) fn new(
        memory: &Memory,
        grant: &Grant,
        ats: bool,
        fd: i32,
        start: u64,
    ) -> Result<Self> {
        let end = start.checked_add(grant.length).ok_or(EINVAL)?;
        let attached = Attached {
            ats: ats.then(|| (memory.translations.clone(), grant.key.index())),
            counters: memory.counters.clone(),
        };
        let import = Import::new(memory.shared.dma(), fd, end as usize, attached)?;
        // A busy buffer is left to the first access; one that cannot be mapped is refused now.
        map(import.buffer()).or_else(|error| (error == EINTR).then_some(()).ok_or(error))?;
        Ok(Self {
            import,
            start,
            pager: memory.shared.pagers.of_current_process()?,
        })
    }

    pub(super) fn view<'s>(
        &'s self,
        bh: &Bh,
        section: &'s Section<'_>,
        ask: &Ask,
    ) -> Result<View<'s>, Denied> {
        let buffer = self.import.buffer();
        let Some(mapping) = buffer.mapping(section) else {
            let job = Job::Remap(buffer.clone());
            return Err(Denied::Fault(self.pager.fault(bh, job, ask)));
        };
        let refuse = |rule| Denied::Refused(ask.refuse(rule));
        let (mut offset, mut len) = (self.start + ask.offset, ask.len);
        if let Some((translations, tag)) = &buffer.ats {
            let place = mapping.number() << PLACE_SHIFT;
            let walk = |offset| Some(Extent::linear(offset, place.wrapping_add(self.start)));
            (offset, len) = translations
                .gather(bh, *tag, ask.offset, len, walk)
                .map(|(address, len)| (address.wrapping_sub(place), len))
                .filter(|(offset, _)| offset >> PLACE_SHIFT == 0)
                .ok_or_else(|| refuse(Rule::StaleTranslation))?;
        }
        let view = mapping.view(offset as usize, len, ask.write);
        view.ok_or_else(|| refuse(Rule::NoMemoryThere))
    }

    pub(super) fn footprint(&self, section: &Section<'_>, length: u64) -> Footprint {
        let mapping = self.import.buffer().mapping(section);
        let pages = (self.start as usize % PAGE_SIZE + length as usize).div_ceil(PAGE_SIZE);
        Footprint {
            resident: mapping.map_or(0, |_| pages),
            page_size: PAGE_SIZE,
            segments: mapping.map_or(0, |mapping| mapping.segments()),
        }
    }
}
