// SPDX-License-Identifier: GPL-2.0

//! The model's observer. It appends each call site's first finding to the file `records` at once,
//! so that nothing is lost however the process ends, and counts the rest.
//!
//! Each line of the file is a JSON object with the `run` of its process. One with a `site` and a
//! `rule` is a finding; one with just a `site` has that finding's new `count`; one with `lost` says
//! why there may have been findings that are not in the file; one with `opened` names the first
//! device that the process used.

use crate::{
    json::{Hex, OrNull, Text},
    process::{
        self,
        files::{self, Buffer},
    },
    run, sanitizers,
    stacks::Stacks,
    verdict,
};
use alloc::{string::String, vec::Vec};
use check::{
    model::{Finding, Map, Observer, Stack, Thread},
    rules::{Rule, Severity},
};
use core::fmt::{self, Display, Write};

/// The most call sites of one process, for each severity.
const MOST: usize = 1024;

struct Site {
    count: u64,
    written: u64,
}

pub(crate) struct Recorder {
    run: run::Id,
    pub(crate) stacks: Stacks,
    /// The stack of the call at hand, once it has been asked for.
    current: Option<Stack>,
    sites: Vec<Site>,
    /// The index in `sites`, by the address of the rule and the `place` of the stack that is blamed.
    indices: Map<(u64, u64), usize>,
    /// How many of `sites` are errors.
    errors: usize,
    /// Whether a `lost` line has been written.
    incomplete: bool,
    /// The name of the device, unless the process has opened several.
    link: Option<Buffer<64>>,
    several_links: bool,
    /// The `check_ignore` settings of the devices.
    ignored: String,
    /// How many cases the next finding stands for.
    pub(crate) weight: u64,
}

/// A `String` that fails to grow, and does not abort.
struct Line(String);

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.try_reserve(text.len()).map_err(|_| fmt::Error)?;
        self.0.write_str(text)
    }
}

fn append(line: &[u8]) -> bool {
    files::append(run::path("records").c_str(), line)
}

impl Recorder {
    pub(crate) fn new(stacks: Stacks) -> Self {
        Self {
            run: run::new_id(),
            stacks,
            current: None,
            sites: Vec::new(),
            indices: Map::default(),
            errors: 0,
            incomplete: false,
            link: None,
            several_links: false,
            ignored: String::new(),
            weight: 1,
        }
    }

    /// A child starts with no findings.
    pub(crate) fn forked(&mut self) {
        self.run = run::new_id();
        self.sites.clear();
        (self.indices, self.errors) = (Map::default(), 0);
    }

    /// What follows is of another call.
    pub(crate) fn next_call(&mut self) {
        self.current = None;
    }

    /// The process has opened a device, which has this `check_ignore` setting.
    pub(crate) fn opened(&mut self, link: &[u8], ignored: &str) {
        if self.link.is_none() {
            let (run, link) = (Text(self.run.bytes()), Text(link));
            let line = format_args!("{{\"run\": {run}, \"opened\": {link}}}\n");
            append(Buffer::<512>::format(line).bytes());
        }
        self.several_links |= self.link.as_ref().is_some_and(|old| old.bytes() != link);
        self.link = Some(Buffer::of(&[link]));
        if !self.ignored.contains(ignored) && self.ignored.try_reserve(ignored.len() + 1).is_ok() {
            self.ignored.extend([",", ignored]);
        }
    }

    pub(crate) fn ignores(&self, rule: &Rule) -> bool {
        !self.ignored.is_empty() && rule.is_ignored(&self.ignored, Self::program().bytes())
    }

    fn program() -> Buffer<24> {
        if sanitizers::is(sanitizers::Kind::Valgrind) {
            // The process has the tool's name. The kernel would keep 15 bytes of the program's.
            let mut room = [0; 512];
            let mut parts = files::program(&mut room).rsplit(|byte| *byte == b'/');
            let name = parts.next().unwrap_or_default();
            return Buffer::of(&[&name[..name.len().min(15)]]);
        }
        let mut room = [0; 24];
        let name = files::read(c"/proc/self/comm", &mut room).strip_suffix(b"\n");
        Buffer::of(&[name.unwrap_or(process::until_nul(&process::name()))])
    }

    /// From now on findings may be missed, so the run must not pass.
    pub(crate) fn lose(&mut self, why: &str) {
        if !core::mem::replace(&mut self.incomplete, true) {
            let (run, why) = (Text(self.run.bytes()), Text(why.as_bytes()));
            let line = Buffer::<256>::format(format_args!("{{\"run\": {run}, \"lost\": {why}}}\n"));
            if !append(line.bytes()) {
                verdict::fail();
            }
        }
    }

    /// Writes the counts that have changed. It does not allocate.
    pub(crate) fn flush(&mut self) {
        let run = Text(self.run.bytes());
        for (number, site) in self.sites.iter_mut().enumerate() {
            let count = site.count;
            if core::mem::replace(&mut site.written, count) != count {
                let line =
                    format_args!("{{\"run\": {run}, \"site\": {number}, \"count\": {count}}}\n");
                append(Buffer::<128>::format(line).bytes());
            }
        }
    }

    fn describe(&self, finding: &Finding<'_>, test: Option<&[u8]>) -> Result<Line, fmt::Error> {
        let (rule, subject) = (finding.rule, &finding.subject);
        let (what, program) = (Buffer::<512>::format(finding.what), Self::program());
        let link = if self.several_links {
            None
        } else {
            self.link.as_ref()
        };
        let members: [(&str, &dyn Display); 17] = [
            ("run", &Text(self.run.bytes())),
            ("site", &self.sites.len()),
            ("rule", &Text(rule.name.as_bytes())),
            ("severity", &Text(rule.severity.name().as_bytes())),
            ("link", &OrNull(link.map(|link| Text(link.bytes())))),
            ("process", &Text(program.bytes())),
            ("pid", &process::pid()),
            ("test", &OrNull(test.map(Text))),
            ("qp", &OrNull(subject.qp)),
            ("wr_id", &OrNull(subject.id.map(Hex))),
            ("length", &OrNull(subject.bytes.map(|sge| sge.length))),
            (
                "address",
                &OrNull(subject.bytes.map(|sge| Hex(sge.address))),
            ),
            ("key", &OrNull(subject.bytes.map(|sge| Hex(sge.key.into())))),
            ("count", &self.weight),
            ("what", &Text(what.bytes())),
            ("card", &Text(rule.card.as_bytes())),
            ("mend", &Text(rule.mend.as_bytes())),
        ];
        let mut line = Line(String::new());
        line.write_str("{")?;
        for (name, value) in members {
            write!(line, "\"{name}\": {value}, ")?;
        }
        line.write_str("\"stacks\": {")?;
        for (index, (role, stack)) in subject.stacks().enumerate() {
            let comma = if index == 0 { "" } else { ", " };
            write!(
                line,
                "{comma}\"{}\": [{}]",
                role.name(),
                self.stacks.frames(stack)
            )?;
        }
        line.write_str("}}\n")?;
        Ok(line)
    }

    #[cold]
    fn add(&mut self, finding: &Finding<'_>, key: (u64, u64)) {
        let rule = finding.rule;
        let is_error = rule.severity == Severity::Error;
        let alike = if is_error {
            self.errors
        } else {
            self.sites.len() - self.errors
        };
        if alike == MOST
            || self.sites.try_reserve(1).is_err()
            || self.indices.insert(key, self.sites.len()).is_err()
        {
            if is_error {
                self.lose("a process had errors at too many call sites");
            }
            return;
        }
        let ignored = self.ignores(rule);
        if !ignored {
            // pytest runs all of its tests in one process, and says which is running.
            let line =
                process::variable(c"PYTEST_CURRENT_TEST", |test| self.describe(finding, test));
            let written = line.is_ok_and(|line| append(line.0.as_bytes()));
            match (is_error, written) {
                (true, true) => verdict::note_error(),
                (true, false) => {
                    files::complain(format_args!(
                        "cannot record {}: {}",
                        rule.name, finding.what
                    ));
                    verdict::fail();
                }
                (false, _) => {}
            }
        }
        let count = self.weight;
        self.errors += usize::from(is_error);
        self.sites.push(Site {
            count,
            written: count,
        });
    }
}

impl Observer for Recorder {
    fn stack(&mut self) -> Stack {
        *self.current.get_or_insert_with(|| self.stacks.capture())
    }

    fn thread(&mut self) -> Thread {
        Thread(process::thread_id())
    }

    fn is_alive(&mut self, thread: Thread) -> bool {
        process::is_thread(thread.0)
    }

    fn is_private(&mut self, address: u64) -> bool {
        files::is_private(address)
    }

    fn is_library_call(&mut self) -> bool {
        let stack = self.stack();
        self.stacks.is_from_cm(stack)
    }

    fn is_readable(&mut self, file: i32) -> bool {
        files::is_readable(file)
    }

    fn report(&mut self, finding: &Finding<'_>) {
        let blamed = finding.subject.stacks().next();
        let place = blamed.map_or(0, |(_, stack)| self.stacks.place(stack));
        let key = (core::ptr::from_ref(finding.rule) as u64, place);
        match self.indices.get(key) {
            Some(index) => self.sites[*index].count += self.weight,
            None => self.add(finding, key),
        }
    }
}
