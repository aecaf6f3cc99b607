// SPDX-License-Identifier: GPL-2.0

//! A directory of [`Setting`]s under `/proc/sys/net`.
//!
//! Anyone may read a file. Writing takes `CAP_NET_ADMIN` in the initial user namespace, not just in
//! the one that owns the network namespace, since a setting can spend the host's memory.
//!
//! C header: [`include/linux/sysctl.h`](srctree/include/linux/sysctl.h)

use super::setting::{Setting, MAX_TEXT};
use core::{fmt::Write, ptr::from_ref, slice};
use kernel::{
    error::from_result,
    prelude::*,
    str::{BStr, CString, Formatter},
    sync::Arc,
};

/// Settings by name.
pub trait Table: Send + Sync + 'static {
    /// Each setting with the name of its file, always in the same order.
    fn entries(&self) -> impl Iterator<Item = (&'static CStr, &dyn Setting)>;

    /// Runs after a setting was written, before the write returns. May sleep.
    fn changed(&self) {}
}

/// What the files of a directory point to.
struct Contents<T> {
    path: CString,
    table: Arc<T>,
}

/// A registered directory.
///
/// Dropping it waits for reads and writes in progress. Files that are still open then get `ENOENT`.
///
/// # Invariants
///
/// `header` is the registration of `_files`, or null in a kernel without sysctls. In each file,
/// `data` points to `_contents` and `extra1` is the setting's index in the table.
pub(crate) struct Directory<T: Table> {
    header: *mut bindings::ctl_table_header,
    _files: KVec<bindings::ctl_table>,
    _contents: Arc<Contents<T>>,
}

// SAFETY: A directory may be removed from any thread, and the table is `Send` and `Sync`.
unsafe impl<T: Table> Send for Directory<T> {}

impl<T: Table> Directory<T> {
    /// Shows `table` at `path`, such as `net/example`, in the namespace `net`. Sleeps.
    ///
    /// # Safety
    ///
    /// The result is dropped before the namespace ends.
    pub(crate) unsafe fn new(
        net: *mut bindings::net,
        path: CString,
        table: Arc<T>,
    ) -> Result<Self> {
        let contents = Arc::new(Contents { path, table }, GFP_KERNEL)?;
        let mut files = KVec::new();
        for (index, (name, _)) in contents.table.entries().enumerate() {
            let file = bindings::ctl_table {
                procname: name.as_char_ptr(),
                mode: 0o644,
                proc_handler: Some(Contents::<T>::handle),
                data: from_ref::<Contents<T>>(&contents).cast_mut().cast(),
                extra1: core::ptr::without_provenance_mut(index),
                ..Default::default()
            };
            files.push(file, GFP_KERNEL)?;
        }
        let (path, count) = (contents.path.as_char_ptr(), files.len());
        // SAFETY: The namespace is alive. The files and their contents are on the heap, and stay
        // there until `drop` has unregistered them.
        let header = unsafe { bindings::register_sysctl(net, path, files.as_mut_ptr(), count) };
        if header.is_null() && cfg!(CONFIG_SYSCTL) {
            return Err(ENOMEM);
        }
        // INVARIANT: They were just registered.
        Ok(Self {
            header,
            _files: files,
            _contents: contents,
        })
    }
}

impl<T: Table> Drop for Directory<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant, and the caller of `new` keeps the namespace alive.
        unsafe { bindings::unregister_sysctl(self.header) };
    }
}

impl<T: Table> Contents<T> {
    /// Copies the line that shows a setting, from `position` on, and returns how many bytes.
    fn read(&self, index: usize, position: usize, to: &mut [u8]) -> Result<usize> {
        let (_, setting) = self.table.entries().nth(index).ok_or(ENOENT)?;
        let mut line = [0; MAX_TEXT + 1];
        let mut formatter = Formatter::new(&mut line);
        writeln!(formatter, "{setting}")?;
        let length = formatter.bytes_written();
        let rest = line.get(position..length).unwrap_or_default();
        let count = rest.len().min(to.len());
        to[..count].copy_from_slice(&rest[..count]);
        Ok(count)
    }

    /// Takes one write, which has the whole value, and returns how many bytes that was.
    fn write(&self, index: usize, position: usize, text: &[u8]) -> Result<usize> {
        let (name, setting) = self.table.entries().nth(index).ok_or(ENOENT)?;
        // SAFETY: It has no preconditions beyond process context.
        if !unsafe { bindings::capable(kernel::bindings::CAP_NET_ADMIN as c_int) } {
            return Err(EPERM);
        }
        let path: &CStr = &self.path;
        if text.is_empty() {
            return Ok(0);
        } else if position != 0 {
            pr_err!("{}/{} takes its whole value at offset 0\n", path, name);
            return Err(EINVAL);
        }
        match setting.store(BStr::from_bytes(text.trim_ascii())) {
            Err(error) if error == EINVAL => {
                pr_err!("{}/{} must be {}\n", path, name, setting.allowed());
                Err(EINVAL)
            }
            Err(error) => Err(error),
            Ok(()) => {
                self.table.changed();
                Ok(text.len())
            }
        }
    }

    /// # Safety
    ///
    /// procfs calls it for a file of a `Directory<T>`, with its own zeroed or filled buffer of
    /// `*length` bytes.
    unsafe extern "C" fn handle(
        file: *const bindings::ctl_table,
        write: c_int,
        buffer: *mut c_void,
        length: *mut usize,
        position: *mut bindings::loff_t,
    ) -> c_int {
        // SAFETY: The caller guarantees it, and the directory's invariant gives the two fields.
        let (this, index, buffer, length, position) = unsafe {
            let buffer = slice::from_raw_parts_mut(buffer.cast::<u8>(), *length);
            let (this, index) = (&*(*file).data.cast::<Self>(), (*file).extra1.addr());
            (this, index, buffer, &mut *length, &mut *position)
        };
        from_result(|| {
            let start = usize::try_from(*position)?;
            *length = match write {
                0 => this.read(index, start, buffer)?,
                _ => this.write(index, start, buffer)?,
            };
            *position = position.saturating_add(i64::try_from(*length)?);
            Ok(0)
        })
    }
}
