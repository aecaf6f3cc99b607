// SPDX-License-Identifier: GPL-2.0

//! To an mlx5 card, a length of 0 in an SGE means 2 GiB.
//!
//! Its provider leaves such SGEs out of sends and of a queue pair's own receives, but passes them
//! on in `mlx5_post_srq_recv`. That does harm if a later SGE is meant to take data.

use crate::{
    check::{
        finding::{Rule, Subject},
        Watch,
    },
    queue::Receive,
};
use kernel::prelude::*;
use rdma::verbs::Sge;

const RULE: Rule = Rule {
    name: "empty-sge",
    card: "takes the length 0 for 2 GiB (mlx5), and puts the message there or fails the receive",
    mend: "leave SGEs of no bytes out of the list",
};

/// `receive` has these `sges`, and is of a shared queue.
pub(in crate::check) fn check(watch: &Watch, receive: &Receive, sges: &[Sge]) {
    let empty = sges.iter().position(|sge| sge.len == 0);
    let last_used = sges.iter().rposition(|sge| sge.len != 0);
    if let Some(index) = empty.filter(|_| empty < last_used) {
        watch.report(
            &RULE,
            Subject::receive(receive.id),
            fmt!("SGE {} of a receive on a shared queue has no bytes", index),
        );
    }
}
