// SPDX-License-Identifier: GPL-2.0

//! Telling one point from another, in a way that holds from run to run.

use super::plan::Kind;
use crate::{
    json::{OrNull, Text},
    process::{
        self,
        files::{self, Buffer},
    },
    run, stacks,
};
use alloc::string::String;
use core::{
    ffi::CStr,
    fmt::Write,
    hash::{Hash, Hasher},
    ptr::null_mut,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

/// The innermost frames that tell two points apart, with the layer's own.
const FRAMES: usize = 24;
/// Room for the points of a process, and of those that it was forked from.
const SLOTS: usize = 1 << 14;
/// Room for all of a point's line but its frames.
const LINE: usize = 2048;

/// A call that a hook offers.
pub(super) struct Call<'a> {
    pub(super) verb: &'a str,
    /// What it fails with, if `kinds` has [`Kind::Verb`].
    pub(super) errno: u32,
    pub(super) kinds: &'a [Kind],
    /// How many of the first calls from one stack are points.
    pub(super) calls: u8,
    /// The link and the number of the queue pair that it posts to.
    pub(super) qp: Option<(&'a CStr, u32)>,
}

impl<'a> Call<'a> {
    pub(super) fn new(verb: &'a str, errno: u32, kinds: &'a [Kind]) -> Self {
        Self {
            verb,
            errno,
            kinds,
            calls: 1,
            qp: None,
        }
    }
}

/// FNV-1a, whose results are the same in every build.
struct Fnv(u64);

impl Hasher for Fnv {
    fn write(&mut self, bytes: &[u8]) {
        for byte in bytes {
            self.0 = (self.0 ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        }
    }

    fn finish(&self) -> u64 {
        self.0 ^ (self.0 >> 32)
    }
}

impl Fnv {
    fn new() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }
}

fn append(line: &[u8]) {
    if !files::append(run::path("points").c_str(), line) {
        files::complain(format_args!("cannot record where this process can fail"));
    }
}

fn lose() {
    static SAID: AtomicBool = AtomicBool::new(false);

    if !SAID.swap(true, Relaxed) {
        append(b"{\"lost\": true}\n");
    }
}

/// Whether this process meets `key` for the first time. It takes no lock, so that any thread, a
/// signal handler and the child of a fork may ask.
fn is_new(key: impl Hash) -> bool {
    static SEEN: [AtomicU64; SLOTS] = [const { AtomicU64::new(0) }; SLOTS];

    let mut hasher = Fnv::new();
    (process::pid(), key).hash(&mut hasher);
    // An empty slot has 0.
    let key = hasher.finish().max(1);
    let start = key as usize % SLOTS;
    for slot in SEEN[start..].iter().chain(&SEEN[..start]) {
        match slot.compare_exchange(0, key, Relaxed, Relaxed) {
            Ok(_) => return true,
            Err(other) if other == key => return false,
            Err(_) => {}
        }
    }
    lose();
    false
}

/// `FERRULE_PART`, by which the command tells its server from the program on each node.
fn part() -> Buffer<32> {
    process::variable(c"FERRULE_PART", |part| {
        Buffer::of(&[part.unwrap_or_default()])
    })
}

/// Tells the command, once, that this process uses the verbs.
pub(super) fn note_process() {
    if is_new(()) {
        let (part, name) = (part(), process::name());
        let line = Buffer::<512>::format(format_args!(
            "{{\"pid\": {}, \"part\": {}, \"process\": {}}}\n",
            process::pid(),
            Text(part.bytes()),
            Text(process::until_nul(&name)),
        ));
        append(line.bytes());
    }
}

/// Whether this is the `nth` process, from 1, to come to the chosen point.
pub(super) fn arrives_as(nth: u8) -> bool {
    let (path, pid) = (run::path("arrivals"), process::pid());
    let mut room = [0; 4 * u8::MAX as usize];
    files::append(path.c_str(), &pid.to_ne_bytes());
    let mut arrived = files::read(path.c_str(), &mut room).chunks(4);
    arrived.position(|other| other == pid.to_ne_bytes()) == usize::from(nth).checked_sub(1)
}

pub(super) struct Point {
    pub(super) id: u32,
    /// Which call from its stack it is, from 1.
    call: u8,
    /// The members of a JSON list.
    frames: String,
    part: Buffer<32>,
}

/// The point that `call` is at, unless this process has been there before.
pub(super) fn first_time(call: &Call<'_>) -> Option<Point> {
    let mut room = [null_mut(); FRAMES];
    let addresses = stacks::return_addresses(&mut room);
    let number = (1..=call.calls).find(|number| is_new((call.verb, addresses, number)))?;
    let Some(frames) = stacks::frames_of(addresses) else {
        lose();
        return None;
    };
    let part = part();

    let mut id = Fnv::new();
    id.write(part.bytes());
    id.write(call.verb.as_bytes());
    id.write(&[number, call.errno as u8]);
    // A program keeps its points when it is moved to another directory.
    for frame in frames.split("\", \"") {
        id.write(frame.rsplit('/').next().unwrap_or_default().as_bytes());
    }
    Some(Point {
        id: id.finish() as u32,
        call: number,
        frames,
        part,
    })
}

impl Point {
    /// Adds it to the file `points`.
    pub(super) fn record(&self, call: &Call<'_>) {
        let mut line = String::new();
        // The line then never grows, which could abort.
        if line.try_reserve(LINE + self.frames.len()).is_err() {
            return lose();
        }
        let name = process::name();
        let _ = write!(
            line,
            "{{\"point\": \"{:08x}\", \"verb\": {}, \"errno\": {}, \"call\": {}, \"part\": {}, \
             \"pid\": {}, \"process\": {}, \"link\": {}, \"qp\": {}, \"stack\": [{}], \"kinds\": \"",
            self.id,
            Text(call.verb.as_bytes()),
            call.errno,
            self.call,
            Text(self.part.bytes()),
            process::pid(),
            Text(process::until_nul(&name)),
            OrNull(call.qp.map(|(link, _)| Text(link.to_bytes()))),
            OrNull(call.qp.map(|(_, number)| number)),
            self.frames,
        );
        line.extend(call.kinds.iter().flat_map(|kind| [kind.name(), " "]));
        line.push_str("\"}\n");
        append(line.as_bytes());
    }
}
