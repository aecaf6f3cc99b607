// SPDX-License-Identifier: GPL-2.0

//! One process's verbs objects, their lives, and the requests that own its bytes.
//!
//! Each public method of [`Model`] is an event: a call that the program is about to make, or the
//! result of one. Findings go to the [`Observer`]. The model may be told of objects whose creation
//! it never saw, such as those of a vendor's own calls, and says nothing about them.
//!
//! Allocation is fallible, and all of it is in `store`. After [`NoMemory`] the model has missed an
//! event, and must be given no more.

mod completions;
mod connections;
mod device;
pub mod driver;
mod events;
mod finding;
mod forms;
mod leaks;
mod objects;
mod qps;
mod queries;
mod receive_queue;
mod receives;
mod refusals;
mod regions;
mod sections;
mod send_queue;
mod sends;
mod settings;
mod store;
mod verbs;
mod waits;

pub use completions::{Completion, Side};
pub use connections::{Offer, Phase};
pub use device::Case;
pub use finding::{Finding, Observer, Role, Stack, Subject, Thread};
pub use refusals::Attempt;
pub use regions::Region;
pub use send_queue::Ticket;
pub use settings::{Change, Port};
pub use store::{Extent, Key, Map, NoMemory, Queue, Ranges};
pub use verbs::{
    Capacity, Errno, Handle, Kind, Limits, NewQp, Opcode, QpState, QpType, Send, Sge, Status,
};

/// The result of an event that allocates.
pub type Result<T = ()> = core::result::Result<T, NoMemory>;

/// How often [`Model::tick`] is to be called, in milliseconds.
pub const TICK_MS: u64 = 250;

/// After how many ticks a wait counts as long.
const PATIENCE: u64 = 6;

/// How many other requests one request is compared with.
const COMPARED: usize = 256;

/// What is known of one process.
#[derive(Default)]
pub struct Model {
    objects: Map<Handle, objects::Object>,
    limits: Map<Handle, Limits>,
    qps: Map<Handle, qps::Qp>,
    /// By context and number.
    qp_numbers: Map<(Handle, u32), Handle>,
    /// The latest queue pairs to be destroyed, by context and number.
    former_qps: Queue<((Handle, u32), Stack)>,
    ids: Map<Handle, connections::Id>,
    cqs: Map<Handle, completions::Cq>,
    /// By their queue pair or shared queue.
    receives: Map<Handle, receive_queue::Receives>,
    regions: regions::Regions,
    /// The buffers of the latest READs and atomics whose completions have not been polled.
    fills: Queue<sends::Fill>,
    events: events::Events,
    driver: driver::State,
    sections: Map<Handle, sections::Section>,
    census: leaks::Census,
    ticks: u64,
}

impl Model {
    /// Time has passed. Reports the waits that have become long.
    pub fn tick(&mut self, observer: &mut dyn Observer) {
        self.ticks += 1;
        self.find_blocked_calls(observer);
        self.find_sleepers(observer);
        self.find_stalls(observer);
        self.find_starved_queues(observer);
        self.find_unanswered_events(observer);
        self.find_open_sections(observer);
        self.find_unread_events(observer);
    }

    /// The process is about to end. This does not allocate, so a signal handler may call it.
    pub fn exiting(&mut self, observer: &mut dyn Observer) {
        for (_, object) in self.objects.iter_mut() {
            object.judge_refusal(observer);
        }
        self.find_leaks(observer);
    }

    /// This is now the model of a child, which has inherited every object.
    pub fn forked(&mut self) {
        for (_, object) in self.objects.iter_mut() {
            object.inherit();
        }
        // The rings are shared with the parent, whose posts and polls the child does not see.
        for (_, qp) in self.qps.iter_mut() {
            qp.sends.lose_track();
        }
        for (_, cq) in self.cqs.iter_mut() {
            cq.owed = 0;
        }
        self.receives = Map::default();
        self.fills = Queue::default();
        self.ids = Map::default();
        self.sections = Map::default();
        self.census = leaks::Census::default();
        self.events = events::Events::in_child();
    }
}
