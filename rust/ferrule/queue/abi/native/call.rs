// SPDX-License-Identifier: GPL-2.0

//! The calls on a context's doorbell file.

use super::layout::CallFrom;
use crate::{
    ids::{Key, QpNumber},
    stacks,
};
use kernel::{
    ioctl::{_IO, _IOW},
    prelude::*,
    uaccess::UserSlice,
};

/// `RDMA_IOCTL_MAGIC`.
const MAGIC: u32 = 0x1b;
const RING: u32 = _IO(MAGIC, 0xf0);
const RING_FROM: u32 = _IOW::<CallFrom>(MAGIC, 0xf1);
const REGISTERED: u32 = _IOW::<CallFrom>(MAGIC, 0xf2);

/// What a process calls for, with its call stack if it gives that.
pub(crate) enum Call {
    Ring(QpNumber, Option<KVec<u8>>),
    Registered(Key, KVec<u8>),
}

impl Call {
    /// Decodes an `ioctl`. Sleeps.
    #[inline]
    pub(crate) fn read(command: u32, argument: usize) -> Result<Self> {
        match command {
            RING => Ok(Self::Ring(QpNumber(argument.try_into()?), None)),
            RING_FROM => {
                with_stack(argument).map(|(qp, text)| Self::Ring(QpNumber(qp), Some(text)))
            }
            REGISTERED => with_stack(argument).map(|(key, text)| Self::Registered(Key(key), text)),
            _ => Err(ENOTTY),
        }
    }
}

#[cold]
fn with_stack(argument: usize) -> Result<(u32, KVec<u8>)> {
    let (mut call, mut text) = (CallFrom::default(), KVec::new());
    let mut reader = UserSlice::new(UserPtr::from_addr(argument), size_of::<CallFrom>()).reader();
    reader.read_slice(call.as_mut_bytes())?;
    if call.len as usize > stacks::MAX_LEN {
        return Err(EINVAL);
    }
    let from = UserPtr::from_addr(call.text.try_into()?);
    UserSlice::new(from, call.len as usize).read_all(&mut text, GFP_KERNEL_ACCOUNT)?;
    Ok((call.object, text))
}
