// SPDX-License-Identifier: GPL-2.0

//! CRC-32 with the Ethernet polynomial, by the method that suits the length.
//!
//! Like the kernel's `crc32_le()`, these functions invert neither their input nor their result.

const POLYNOMIAL: u32 = 0xedb8_8320;

/// From this length on, the kernel's vector code repays saving the FPU state.
const LONG: usize = 256;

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

/// Advances `crc` over any number of bytes.
#[inline]
pub(super) fn update(crc: u32, bytes: &[u8]) -> u32 {
    if bytes.len() < LONG {
        short(crc, bytes)
    } else {
        rdma::net::crc32_le(crc, bytes)
    }
}
