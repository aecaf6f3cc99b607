// SPDX-License-Identifier: GPL-2.0

//! The receive path: each datagram is checked and parsed where it lies, in softirq.

use super::{icrc, parse::parse, route::grh, Header, Origin, Packet, Service};
use crate::{
    counters::{Counter, Counters},
    inject::FAIL_PACKET,
};
use kernel::sync::Arc;
use rdma::{
    base::sync::Bh,
    soft::net::{Arrival, Handler, Headers},
};

/// Whatever takes a link's packets. It runs on many CPUs at once.
pub(crate) trait Receiver: Send + Sync {
    fn receive(&self, bh: &Bh, packet: &Packet<'_>);
}

/// Stands between the socket and a [`Receiver`].
pub(super) struct Inbound {
    receiver: Arc<dyn Receiver>,
    counters: Arc<Counters>,
}

impl Inbound {
    pub(super) fn new(receiver: Arc<dyn Receiver>, counters: Arc<Counters>) -> Self {
        Self { receiver, counters }
    }
}

/// Returns the contents of a datagram, or the counter of what is wrong with it.
#[inline]
fn check<'a>(headers: &Headers, datagram: &'a [u8]) -> Result<(Header, &'a [u8]), Counter> {
    let (packet, claimed) = datagram
        .split_last_chunk()
        .ok_or(Counter::MalformedPackets)?;
    // The ICRC comes first, so that damage on the way is not taken for a fault of the sender.
    let icrc = icrc::compute(headers, packet).ok_or(Counter::MalformedPackets)?;
    if icrc != *claimed && icrc::as_rxe(icrc, packet) != Some(*claimed) {
        return Err(Counter::IcrcErrors);
    }
    if FAIL_PACKET.strikes() {
        return Err(Counter::DroppedPackets);
    }
    parse(packet).map_err(|_| Counter::MalformedPackets)
}

impl Handler for Inbound {
    fn receive(&self, bh: &Bh, mut arrival: Arrival<'_>) {
        let shared = arrival.headers();
        let mut origin = Origin {
            source: shared.source(),
            dest: shared.dest(),
            vlan: arrival.vlan(),
            congested: shared.congestion_experienced(),
            grh: [0; 40],
        };
        let (mut index, mut packets, mut bytes) = (0, 0, 0);
        while let Some(datagram) = arrival.take() {
            let headers = shared.segment(index, datagram.len());
            index += 1;
            match check(&headers, datagram) {
                Ok((header, payload)) => {
                    if header.service == Service::Ud {
                        origin.grh = grh(&headers);
                    }
                    packets += 1;
                    bytes += datagram.len() as u64;
                    let origin = &origin;
                    self.receiver.receive(
                        bh,
                        &Packet {
                            header,
                            origin,
                            payload: payload.into(),
                        },
                    );
                }
                Err(counter) => self.counters.inc(counter),
            }
        }
        self.counters.add(Counter::ReceivedPackets, packets);
        self.counters.add(Counter::ReceivedBytes, bytes);
        if arrival.left() != 0 {
            self.counters
                .add(Counter::DroppedPackets, arrival.left() as u64);
        }
    }

    fn reject(&self, _: &Bh) {
        self.counters.inc(Counter::MalformedPackets);
    }
}
