// SPDX-License-Identifier: GPL-2.0

//! The tracepoints of requests, of their failures and of a program's mistakes. Any context.

use super::{CompletionKind, Status};
use core::fmt::Display;
use kernel::prelude::*;

/// Passes `text` to `f` as a C string, cut to the length that a trace event may have.
pub(super) fn with_line<R>(text: &dyn Display, f: impl FnOnce(*const c_char) -> R) -> R {
    let mut buffer = [0; 320];
    let (line, size) = (buffer.as_mut_ptr(), buffer.len());
    // SAFETY: `line` has `size` bytes, and `%pA` takes a pointer to format arguments.
    let print = |text: kernel::fmt::Arguments<'_>| unsafe {
        kernel::bindings::scnprintf(line, size, c"%pA".as_char_ptr(), &raw const text)
    };
    print(format_args!("{text}"));
    f(line)
}

/// Fires the `qp_error` tracepoint. `text` is formatted only if that is on.
pub fn qp_error(device: &CStr, qp: u32, text: &dyn Display) {
    // SAFETY: It has no preconditions.
    if unsafe { bindings::trace_qp_error_enabled() } {
        with_line(text, |line| {
            // SAFETY: Both are C strings.
            unsafe { bindings::trace_qp_error(device.as_char_ptr(), qp, line) }
        });
    }
}

/// Fires the `check_finding` tracepoint. `text` is formatted only if that is on.
pub fn trace_check_finding(device: &CStr, qp: u32, text: &dyn Display) {
    // SAFETY: It has no preconditions.
    if unsafe { bindings::trace_check_finding_enabled() } {
        with_line(text, |line| {
            // SAFETY: Both are C strings.
            unsafe { bindings::trace_check_finding(device.as_char_ptr(), qp, line) }
        });
    }
}

/// The work request that an event is about.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The name of its device.
    pub device: &'a CStr,
    /// Its queue pair.
    pub qp: u32,
    /// Its `wr_id`.
    pub id: u64,
}

/// What only a send request has.
pub struct Post {
    /// Whether it completes visibly.
    pub signaled: bool,
    /// Whether it waits for earlier READs and atomics.
    pub fence: bool,
    /// The address and the key of the peer's memory, or zeroes.
    pub remote: (u64, u32),
}

/// Whether the tracepoint of [`post_send`] is on.
#[inline]
pub fn post_send_enabled() -> bool {
    // SAFETY: It has no preconditions.
    unsafe { bindings::trace_post_send_enabled() }
}

/// A send request has been posted.
pub fn post_send(request: Request<'_>, kind: CompletionKind, len: u32, post: &Post) {
    let (Request { device, qp, id }, (address, key)) = (request, post.remote);
    let (device, opcode) = (device.as_char_ptr(), kind.name().as_char_ptr());
    let (signaled, fence) = (post.signaled, post.fence);
    // SAFETY: Both pointers are C strings.
    unsafe {
        bindings::trace_post_send(device, qp, id, opcode, len, signaled, fence, address, key)
    };
}

/// Whether the tracepoint of [`take_recv`] is on.
#[inline]
pub fn take_recv_enabled() -> bool {
    // SAFETY: It has no preconditions.
    unsafe { bindings::trace_take_recv_enabled() }
}

/// The device has taken a receive request with `room` bytes from its queue.
pub fn take_recv(Request { device, qp, id }: Request<'_>, room: u64) {
    // SAFETY: `device` is a C string.
    unsafe { bindings::trace_take_recv(device.as_char_ptr(), qp, id, room) };
}

/// Whether the tracepoint of [`completion`] is on.
#[inline]
pub fn completion_enabled() -> bool {
    // SAFETY: It has no preconditions.
    unsafe { bindings::trace_work_completion_enabled() }
}

/// The device has made a work completion.
pub fn completion(request: Request<'_>, kind: CompletionKind, len: u32, status: Status) {
    let Request { device, qp, id } = request;
    let (device, opcode) = (device.as_char_ptr(), kind.name().as_char_ptr());
    let (number, words) = (status as u32, status.describe().as_char_ptr());
    // SAFETY: All three pointers are C strings.
    unsafe { bindings::trace_work_completion(device, qp, id, opcode, len, number, words) };
}
