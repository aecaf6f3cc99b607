// SPDX-License-Identifier: GPL-2.0

//! The doorbell file of a libferrule context.

use super::{Port, Via};
use crate::queue::{abi::native::Call, Context};
use kernel::{prelude::*, sync::Arc};
use rdma::base::{rcu, sync::Bh};

/// The way from doorbell files to their link, which they may outlive. It is empty after that.
pub(crate) type Bell = rcu::Cell<Arc<Port>>;

pub(crate) struct Doorbell {
    pub(crate) bell: Arc<Bell>,
    pub(crate) context: Context,
}

impl rdma::soft::Doorbell for Doorbell {
    fn ioctl(&self, command: u32, argument: usize) -> Result {
        let stacks = self.context.stacks.as_ref();
        match Call::read(command, argument)? {
            Call::Ring(number, text) => {
                let stack = stacks
                    .zip(text)
                    .and_then(|(stacks, text)| stacks.intern(text));
                let qp = {
                    let bh = &Bh::disable();
                    let qp = self.bell.get(bh).ok_or(EIO)?.qps.get(bh, number.0);
                    qp.filter(|qp| qp.context == Some(self.context.id)).cloned()
                };
                // Nothing keeps it from being destroyed meanwhile. It is then in the reset state.
                qp.ok_or(ENOENT)?.doorbell(Via::File, stack)
            }
            Call::Registered(key, text) => {
                let stacks = stacks.ok_or(EINVAL)?;
                stacks.registered(key, stacks.intern(text).ok_or(ENOMEM)?)
            }
        }
    }
}
