// SPDX-License-Identifier: GPL-2.0

//! What Ferrule's driver finds in this process. The layer takes each such finding from the driver,
//! so that it is reported once, with its call stacks, and fails the process that it is about.

use crate::{
    json::Object,
    process::{
        self,
        files::{self, Buffer, File},
    },
    recorder::Recorder,
    sys,
};
use alloc::vec::Vec;
use check::{
    model::{self, Case, Handle, Model, NoMemory, Sge},
    rules::Rule,
};
use core::{
    ffi::{c_int, CStr},
    ptr::null_mut,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

/// Each read of it takes one finding of the reading process. Only root can open it.
const CLAIM: &CStr = c"/sys/kernel/debug/ferrule-all/claim";
/// Where a context's file has the word that the driver raises for each finding.
const COUNTER_OFFSET: i64 = 1 << 48;

/// A mapping of that word, with which a poll needs no system call while nothing is found. It keeps
/// its context open in the kernel.
struct Counter {
    word: &'static AtomicU32,
    seen: u32,
}

impl Counter {
    fn map(file: c_int) -> Option<Self> {
        let (rights, kind) = (sys::PROT_READ as _, sys::MAP_SHARED as _);
        // SAFETY: The mapping is a new one, and lasts until this value is dropped.
        let word = unsafe {
            let page = sys::mmap(null_mut(), 1, rights, kind, file, COUNTER_OFFSET);
            if page as isize == -1 {
                return None;
            }
            AtomicU32::from_ptr(page.cast())
        };
        let seen = word.load(Relaxed);
        Some(Self { word, seen })
    }

    /// Whether anything has been found since the last call, in any process.
    fn has_risen(&mut self) -> bool {
        let now = self.word.load(Relaxed);
        core::mem::replace(&mut self.seen, now) != now
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        // SAFETY: The mapping is this value's own.
        process::keeping_errno(|| unsafe { sys::munmap(self.word.as_ptr().cast(), 1) });
    }
}

/// An open context of a link that is in the checking mode.
pub(crate) struct Context {
    handle: Handle,
    link: Buffer<64>,
    counter: Counter,
}

#[derive(Default)]
pub(crate) struct Driver {
    contexts: Vec<Context>,
}

/// A setting of a link, or nothing if the device is not Ferrule's.
pub(crate) fn setting<'a>(link: &[u8], name: &str, room: &'a mut [u8]) -> &'a str {
    let path = Buffer::<128>::of(&[b"/proc/sys/net/ferrule/", link, b"/", name.as_bytes()]);
    core::str::from_utf8(files::read(path.c_str(), room))
        .unwrap_or_default()
        .trim_end()
}

/// Whether `link` is Ferrule's, and in the checking mode.
pub(crate) fn is_checking(link: &[u8]) -> bool {
    setting(link, "check", &mut [0; 8]) == "1"
}

impl Driver {
    /// A context with this `file` has been opened on `link`.
    pub(crate) fn opened(&mut self, handle: Handle, file: c_int, link: &[u8]) -> model::Result {
        if !is_checking(link) {
            return Ok(());
        }
        self.contexts.try_reserve(1).map_err(|_| NoMemory)?;
        // Without a counter the findings stay with the driver, which lists them without stacks.
        if let Some(counter) = Counter::map(file) {
            self.contexts.push(Context {
                handle,
                link: Buffer::of(&[link]),
                counter,
            });
        }
        Ok(())
    }

    /// What is found on the contexts that a child has inherited is its parent's.
    pub(crate) fn forked(&mut self) {
        self.contexts.clear();
    }

    /// The kernel releases the context when the result is dropped.
    pub(crate) fn closed(&mut self, handle: Handle) -> Option<Context> {
        let index = self.contexts.iter().position(|it| it.handle == handle)?;
        Some(self.contexts.remove(index))
    }

    /// Tells the model of every finding that the driver has for this process.
    pub(crate) fn pass_on(&mut self, model: &mut Model, recorder: &mut Recorder) {
        let mut is_due = false;
        for context in &mut self.contexts {
            is_due |= context.counter.has_risen();
        }
        if is_due {
            self.claim(model, recorder);
        }
    }

    #[cold]
    fn claim(&self, model: &mut Model, recorder: &mut Recorder) {
        let Some(claims) = File::open(CLAIM) else {
            return;
        };
        let mut room = [0; 1024];
        while self
            .tell(model, recorder, claims.read_at(0, &mut room))
            .is_some()
        {}
    }

    fn tell(&self, model: &mut Model, recorder: &mut Recorder, line: &[u8]) -> Option<()> {
        let record = Object(core::str::from_utf8(line).ok()?);
        let bytes = || {
            let (address, key) = (record.hex("address")?, record.hex("key")? as u32);
            Some(Sge {
                address,
                length: record.number("length")?,
                key,
            })
        };
        let link = record.text("link")?.as_bytes();
        let case = Case {
            rule: Rule::named(record.text("rule")?)?,
            qp: record.number("qp")?,
            id: record.hex("wr_id"),
            bytes: bytes(),
            what: record.text("what")?,
        };
        let on_link = self.contexts.iter().filter(|it| it.link.bytes() == link);
        recorder.weight = record.number("count")?;
        model.driver_found(recorder, on_link.map(|it| it.handle), &case);
        recorder.weight = 1;
        Some(())
    }
}
