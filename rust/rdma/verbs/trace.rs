// SPDX-License-Identifier: GPL-2.0

//! The tracepoint of failed requests.

use kernel::prelude::*;

/// Fires the `qp_error` tracepoint. `text` is formatted only if that is on. Any context.
pub fn trace_qp_error(device: &CStr, qp: u32, text: kernel::fmt::Arguments<'_>) {
    // SAFETY: It has no preconditions.
    if !unsafe { bindings::trace_qp_error_enabled() } {
        return;
    }
    let mut buffer = [0; 320];
    let (line, size) = (buffer.as_mut_ptr(), buffer.len());
    // SAFETY: `line` has `size` bytes, and `%pA` takes a pointer to format arguments. The first
    // call leaves a C string there, and `device` is one too.
    unsafe {
        kernel::bindings::scnprintf(line, size, c"%pA".as_char_ptr(), &raw const text);
        bindings::trace_qp_error(device.as_char_ptr(), qp, line);
    }
}
