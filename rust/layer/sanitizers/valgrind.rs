// SPDX-License-Identifier: GPL-2.0

//! Valgrind's Memcheck. A buffer that the device may fill is not addressable, and what the device
//! has written is initialised. The numbers are those of its client requests.

use super::tool::{Access, Freed, Guard, Tool};
use crate::process::{self, files};
use check::model::Extent;
use core::arch::asm;

const CLO_CHANGE: usize = 0x1203;
const MAP_IP_TO_SRCLOC: usize = 0x1701;
const CHANGE_ERR_DISABLEMENT: usize = 0x1801;
const MAKE_MEM_NOACCESS: usize = 0x4d43_0000;
const MAKE_MEM_UNDEFINED: usize = 0x4d43_0001;
const MAKE_MEM_DEFINED: usize = 0x4d43_0002;
const DISCARD: usize = 0x4d43_0003;
const CHECK_MEM_IS_ADDRESSABLE: usize = 0x4d43_0004;
const CHECK_MEM_IS_DEFINED: usize = 0x4d43_0005;
const GET_VBITS: usize = 0x4d43_0008;
const SET_VBITS: usize = 0x4d43_0009;
const CREATE_BLOCK: usize = 0x4d43_000a;
const MAKE_MEM_DEFINED_IF_ADDRESSABLE: usize = 0x4d43_000b;

/// The number of a guard that was not set up.
const NONE: usize = usize::MAX;

/// Makes a client request. Without Valgrind the instructions do nothing, and the result is 0.
///
/// # Safety
///
/// If the request fills memory, its arguments give room for that.
unsafe fn request(code: usize, [first, second, third]: [usize; 3]) -> usize {
    let (words, mut result) = ([code, first, second, third, 0, 0], 0);
    // SAFETY: The rotations add up to whole turns, and by the contract.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") words.as_ptr(), inout("rdx") result, options(nostack)
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61",
            "orr x10, x10, x10",
            in("x4") words.as_ptr(), inout("x3") result, options(nostack)
        );
    }
    result
}

/// Makes a request that is about a range, and changes only what Memcheck knows of it.
fn on_range(code: usize, start: usize, length: usize) -> usize {
    // SAFETY: It fills no memory.
    unsafe { request(code, [start, length, 0]) }
}

/// Has Valgrind report no errors of the calling thread, or undoes one such call.
pub(super) fn ignore(begins: bool) {
    // SAFETY: It fills no memory.
    unsafe {
        request(
            CHANGE_ERR_DISABLEMENT,
            [if begins { 1 } else { usize::MAX }, 0, 0],
        )
    };
}

/// The process is a copy that the layer has made, of whose end Valgrind is to say nothing.
pub(crate) fn silence() {
    for option in [c"--leak-check=no", c"--quiet"] {
        // SAFETY: It fills no memory, and the option is a C string.
        unsafe { request(CLO_CHANGE, [option.as_ptr() as _, 0, 0]) };
    }
}

/// Memcheck does not say when a block is freed, and a guarded buffer is not addressable either way.
/// So one byte stays addressable until a `free`: the last but one, which programs seldom look at.
fn sentinel(access: &Access) -> usize {
    access.start() + access.length() - 2
}

/// Its methods are called while errors are ignored.
pub(super) struct Memcheck;

impl Memcheck {
    pub(super) fn find() -> Option<Self> {
        let (byte, mut bits) = (0u8, 0u8);
        // SAFETY: It fills one byte. Valgrind's other tools do not answer.
        let answer = unsafe { request(GET_VBITS, [&raw const byte as _, &raw mut bits as _, 1]) };
        (answer == 1).then_some(Self)
    }
}

impl Tool for Memcheck {
    fn fault(&mut self, access: &Access, _: Option<&Freed>) -> Option<u64> {
        match on_range(CHECK_MEM_IS_ADDRESSABLE, access.start(), access.length()) {
            0 => None,
            address => Some(address as u64),
        }
    }

    fn report(&mut self, access: &Access, _: u64, _: &[usize]) {
        ignore(false);
        on_range(CHECK_MEM_IS_ADDRESSABLE, access.start(), access.length());
        ignore(true);
    }

    fn guard(&mut self, access: &Access) -> Guard {
        let (start, length) = (access.start(), access.length());
        let mut guard = Guard {
            number: NONE,
            ..Guard::default()
        };
        if !access.fills || length < 2 {
            return guard;
        }
        // What a short message leaves untouched must be as initialised afterwards as it is now.
        if on_range(CHECK_MEM_IS_DEFINED, start, length) != 0 {
            if guard.saved.try_reserve_exact(length).is_err() {
                return guard;
            }
            guard.saved.resize(length, 0);
            // SAFETY: It fills `length` bytes.
            unsafe { request(GET_VBITS, [start, guard.saved.as_mut_ptr() as _, length]) };
        }
        on_range(MAKE_MEM_NOACCESS, start, length);
        on_range(MAKE_MEM_UNDEFINED, sentinel(access), 1);
        let name = c"buffer posted to the RDMA device";
        // SAFETY: It fills no memory, and the name is a C string.
        guard.number = unsafe { request(CREATE_BLOCK, [start, length, name.as_ptr() as _]) };
        guard
    }

    fn lift(&mut self, access: &Access, guard: Guard) {
        if guard.number == NONE {
            return;
        }
        on_range(DISCARD, 0, guard.number);
        if on_range(CHECK_MEM_IS_ADDRESSABLE, sentinel(access), 1) != 0 {
            return;
        }
        on_range(MAKE_MEM_DEFINED, access.start(), access.length());
        let saved = &guard.saved;
        // SAFETY: It fills no memory.
        unsafe {
            request(
                SET_VBITS,
                [access.start(), saved.as_ptr() as _, saved.len()],
            )
        };
    }

    fn print_stack(&mut self, label: &str, calls: &[usize]) {
        for call in calls {
            let mut place = [0; 64];
            // SAFETY: It fills at most 64 bytes.
            unsafe { request(MAP_IP_TO_SRCLOC, [call - 1, place.as_mut_ptr() as _, 0]) };
            if place[0] != 0 {
                files::print_line(&[b"    ", label.as_bytes(), b": ", process::until_nul(&place)]);
            }
        }
    }

    fn filled(&mut self, bytes: Extent) {
        on_range(
            MAKE_MEM_DEFINED_IF_ADDRESSABLE,
            bytes.start as _,
            bytes.length() as _,
        );
    }
}
