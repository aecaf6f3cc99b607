// SPDX-License-Identifier: GPL-2.0

//! The methods that need no special instruction. Pure.

use kernel::prelude::*;

const POLYNOMIAL: u32 = 0xedb8_8320;

/// `TABLES[n][byte]` is the CRC of `byte` followed by `n` zero bytes.
pub(super) static TABLES: [[u32; 256]; 8] = {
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
pub(crate) fn short(mut crc: u32, mut bytes: &[u8]) -> u32 {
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
pub(crate) fn folded(crc: u32, bytes: &[u8]) -> u32 {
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
