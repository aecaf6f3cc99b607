// SPDX-License-Identifier: GPL-2.0

//! The network between two hosts: it delays, queues, loses, repeats and reorders packets.

use crate::{
    scenario::Wire,
    wire::{self, Header, Origin, Path},
    world::{Event, World},
};
use kernel::time::Delta;
use std::{cell::RefCell, collections::VecDeque, net::IpAddr};

/// Ethernet, IPv4 and UDP headers, and the ICRC.
const OVERHEAD: usize = 14 + 20 + 8 + 4;

pub(crate) fn address(host: usize) -> IpAddr {
    IpAddr::from([192, 0, 2, host as u8 + 1])
}

pub(crate) fn path(from: usize, to: usize) -> Path {
    Path {
        source: address(from),
        dest: address(to),
        ifindex: 1,
        hop_limit: 64,
        traffic_class: 0,
        flow_label: 0,
    }
}

pub(crate) fn origin(path: &Path) -> Origin {
    Origin {
        source: path.source,
        dest: path.dest,
        vlan: None,
        congested: false,
        grh: [0x47; 40],
    }
}

#[derive(Clone)]
pub(crate) struct Frame {
    pub(crate) origin: Origin,
    pub(crate) bytes: Vec<u8>,
}

/// One direction.
#[derive(Default)]
pub(crate) struct Link {
    /// When each packet in the bottleneck's queue will have left it.
    departures: RefCell<VecDeque<Delta>>,
}

impl Link {
    /// When a packet of `len` bytes has passed the bottleneck, unless the queue is full.
    fn pass(&self, wire: &Wire, now: Delta, len: usize) -> Option<Delta> {
        let Some(bottleneck) = wire.bottleneck else {
            return Some(now);
        };
        let mut departures = self.departures.borrow_mut();
        while departures.front().is_some_and(|time| *time <= now) {
            departures.pop_front();
        }
        if departures.len() >= bottleneck.queue as usize {
            return None;
        }
        let nanos = (len + OVERHEAD) as i64 * 8000 / i64::from(bottleneck.megabits);
        let departure = *departures.back().unwrap_or(&now) + Delta::from_nanos(nanos);
        departures.push_back(departure);
        Some(departure)
    }
}

/// A header in one line.
pub(crate) fn describe(header: &Header, len: usize) -> String {
    let asks = if header.ack_request { ", AckReq" } else { "" };
    format!("PSN {:#x} {:?}, {len} B{asks}", header.psn.get(), header.op)
}

impl World {
    /// Puts a packet of queue pair `qp` on the wire.
    pub(crate) fn transmit(&self, qp: usize, frame: Frame) {
        let (wire, random) = (&self.scenario.wire, &self.random);
        let departure = self.links[qp % 2].pass(wire, self.now(), frame.bytes.len());
        let log = |fate: &str| {
            self.log(qp, || {
                let (header, payload) = wire::parse(&frame.bytes);
                format!("sends {}{fate}", describe(&header, payload.len()))
            });
        };
        let Some(departure) = departure.filter(|_| !random.percent(wire.loss)) else {
            self.disturb();
            return log(if departure.is_some() {
                ": lost"
            } else {
                ": queue full"
            });
        };
        let mut delay = departure - self.now() + wire.delay;
        let detour = || random.up_to(wire.delay + Delta::from_millis(1));
        let (late, twice) = (
            random.percent(wire.reordering),
            random.percent(wire.duplication),
        );
        log(["", ": late", ": twice", ": late and twice"]
            [usize::from(late) + 2 * usize::from(twice)]);
        if late {
            self.disturb();
            delay = delay + detour();
        }
        if twice {
            self.disturb();
            self.after(delay + detour(), Event::Packet(frame.clone()));
        }
        self.after(delay, Event::Packet(frame));
    }
}
