// SPDX-License-Identifier: GPL-2.0

//! The pure files of the driver's `wire`. Packets here have no ICRC, as nothing damages them.

#[path = "../../../../rust/ferrule/wire/encode.rs"]
mod encode;
#[path = "../../../../rust/ferrule/wire/format_tests.rs"]
mod format_tests;
#[path = "../../../../rust/ferrule/wire/header.rs"]
mod header;
#[path = "../../../../rust/ferrule/wire/layout.rs"]
mod layout;
#[path = "../../../../rust/ferrule/wire/packet.rs"]
mod packet;
#[path = "../../../../rust/ferrule/wire/parse.rs"]
mod parse;
#[path = "../../../../rust/ferrule/wire/payload.rs"]
mod payload;
#[path = "../../../../rust/ferrule/wire/psn.rs"]
mod psn;

mod icrc {
    pub(super) const ICRC_LEN: usize = 4;
}

pub(crate) use header::{Aeth, Deth, Extra, Header, Nak, Op, Position, Reth, Service, Syndrome};
pub(crate) use packet::{Origin, Packet, Path};
pub(crate) use payload::Payload;
pub(crate) use psn::Psn;

impl encode::Sink for Vec<u8> {
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

/// The headers of a packet that has `len` bytes of payload.
pub(crate) fn headers(header: &Header, len: u32) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(header.packet_len(len));
    append_headers(&mut bytes, header, len);
    bytes
}

#[inline]
pub(crate) fn append_headers(bytes: &mut Vec<u8>, header: &Header, len: u32) {
    header.encode(len, bytes);
}

pub(crate) fn parse(bytes: &[u8]) -> (Header, &[u8]) {
    parse::parse(bytes).expect("the protocol sent a malformed packet")
}
