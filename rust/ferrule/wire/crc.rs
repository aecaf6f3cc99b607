// SPDX-License-Identifier: GPL-2.0

//! CRC-32 with the Ethernet polynomial, by the method that suits the length and the CPU.
//!
//! Like the kernel's `crc32_le()`, these functions invert neither their input nor their result.

use core::hint::black_box;
use kernel::{
    prelude::*,
    sync::atomic::{AtomicFlag, Relaxed},
    time::{Instant, Monotonic},
};
use rdma::{base::sync::Bh, soft::net::crc32_le};

const POLYNOMIAL: u32 = 0xedb8_8320;

/// Below this length, neither folding nor saving the FPU state for the kernel's code repays.
const LONG: usize = 128;

/// Whether [`folded`] is faster than the kernel's code on this CPU.
static FOLD: AtomicFlag = AtomicFlag::new(false);

/// `TABLES[n][byte]` is the CRC of `byte` followed by `n` zero bytes.
static TABLES: [[u32; 256]; 8] = {
    let mut tables = [[0; 256]; 8];
    let mut byte = 0;
    while byte < 256 {
        let mut crc = byte as u32;
        let mut bits = 0;
        while bits < 64 {
            crc = (crc >> 1) ^ ((crc & 1) * POLYNOMIAL);
            bits += 1;
            if bits % 8 == 0 {
                tables[bits / 8 - 1][byte] = crc;
            }
        }
        byte += 1;
    }
    tables
};

/// Advances `crc` over `N` bytes at once, where `N` is 4 or 8 and `word` holds them.
#[inline(always)]
fn step<const N: usize>(crc: u32, word: u64) -> u32 {
    let word = word ^ u64::from(crc);
    (0..N).fold(0, |sum, index| {
        sum ^ TABLES[N - 1 - index][usize::from((word >> (8 * index)) as u8)]
    })
}

/// Advances `crc` over a few bytes, such as headers, by table.
#[inline(always)]
pub(super) fn short(mut crc: u32, mut bytes: &[u8]) -> u32 {
    while let Some((word, rest)) = bytes.split_first_chunk() {
        crc = step::<8>(crc, u64::from_le_bytes(*word));
        bytes = rest;
    }
    if let Some((word, rest)) = bytes.split_first_chunk() {
        crc = step::<4>(crc, u32::from_le_bytes(*word).into());
        bytes = rest;
    }
    bytes.iter().fold(crc, |crc, byte| {
        (crc >> 8) ^ TABLES[0][usize::from(crc as u8 ^ byte)]
    })
}

/// Advances `crc` over many bytes with shifts alone.
///
/// The polynomial divides x^300 + x^155 + x^117 + x^89 + 1, so a message keeps its CRC if one of
/// its bits is moved onto the four that lie 145, 183, 211 and 300 places later. Moving a word at a
/// time leaves only the last few words for the tables. The method is known as Chorba.
pub(super) fn folded(crc: u32, bytes: &[u8]) -> u32 {
    const WORDS: usize = 5;
    const BLOCK: usize = WORDS * 8;
    let load = |word: &[u8]| u64::read_from_bytes(word).map_or(0, u64::from_le);

    let Some(head) = bytes.len().checked_sub(BLOCK) else {
        return short(crc, bytes);
    };
    let (head, tail) = bytes.split_at(head - head % BLOCK);
    // What has been moved onto each of the next words, as a ring.
    let mut carry: [u64; WORDS] = [crc.into(), 0, 0, 0, 0];
    for block in head.chunks_exact(BLOCK) {
        for (index, word) in block.chunks_exact(8).enumerate() {
            let word = load(word) ^ carry[index];
            carry[(index + 2) % WORDS] ^= (word << 17) ^ (word << 55);
            carry[(index + 3) % WORDS] ^= (word >> 47) ^ (word >> 9) ^ (word << 19);
            carry[(index + 4) % WORDS] ^= (word >> 45) ^ (word << 44);
            carry[index] = word >> 20;
        }
    }
    let (block, rest) = tail.split_at(BLOCK);
    let mut crc = 0;
    for (index, word) in block.chunks_exact(8).enumerate() {
        crc = step::<8>(crc, load(word) ^ carry[index]);
    }
    short(crc, rest)
}

/// Advances `crc` over any number of bytes.
#[inline]
pub(super) fn update(crc: u32, bytes: &[u8]) -> u32 {
    if bytes.len() < LONG {
        short(crc, bytes)
    } else if FOLD.load(Relaxed) {
        folded(crc, bytes)
    } else {
        crc32_le(crc, bytes)
    }
}

/// Times both methods for long inputs and keeps the faster, as the kernel does for RAID parity.
///
/// The kernel's is the one for a CPU that multiplies without carries. On any other it goes a byte
/// at a time, and an emulator multiplies in software; no feature bit tells of the latter.
pub(super) fn choose() {
    const ROUNDS: usize = 16;
    let packet = TABLES[..4].as_bytes();
    let best_time = |method: fn(u32, &[u8]) -> u32| {
        let times = (0..ROUNDS).map(|_| {
            let _bh = Bh::disable();
            let start = Instant::<Monotonic>::now();
            black_box((0..ROUNDS).fold(0, |crc, _| method(crc, black_box(packet))));
            start.elapsed()
        });
        times.min()
    };
    FOLD.store(best_time(folded) < best_time(crc32_le), Relaxed);
}
