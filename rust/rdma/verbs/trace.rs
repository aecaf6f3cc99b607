// SPDX-License-Identifier: GPL-2.0

//! The tracepoints of failed requests and of a program's mistakes.

use kernel::{fmt::Arguments, prelude::*};

/// Passes `text` to `f` as a C string, cut to the length that a trace event may have.
fn with_line(text: Arguments<'_>, f: impl FnOnce(*const c_char)) {
    let mut buffer = [0; 320];
    let (line, size) = (buffer.as_mut_ptr(), buffer.len());
    // SAFETY: `line` has `size` bytes, and `%pA` takes a pointer to format arguments.
    unsafe { kernel::bindings::scnprintf(line, size, c"%pA".as_char_ptr(), &raw const text) };
    f(line);
}

/// Fires the `qp_error` tracepoint. `text` is formatted only if that is on. Any context.
pub fn trace_qp_error(device: &CStr, qp: u32, text: Arguments<'_>) {
    // SAFETY: It has no preconditions.
    if unsafe { bindings::trace_qp_error_enabled() } {
        with_line(text, |line| {
            // SAFETY: Both are C strings.
            unsafe { bindings::trace_qp_error(device.as_char_ptr(), qp, line) }
        });
    }
}

/// Fires the `check_finding` tracepoint. `text` is formatted only if that is on. Any context.
pub fn trace_check_finding(device: &CStr, qp: u32, text: &dyn core::fmt::Display) {
    // SAFETY: It has no preconditions.
    if unsafe { bindings::trace_check_finding_enabled() } {
        with_line(format_args!("{text}"), |line| {
            // SAFETY: Both are C strings.
            unsafe { bindings::trace_check_finding(device.as_char_ptr(), qp, line) }
        });
    }
}
